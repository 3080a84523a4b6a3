{# The pipeline's schemas take their names from the settings; any other is used as written. #}
{% macro generate_schema_name(custom_schema_name, node) -%}
    {%- set role = (custom_schema_name or 'marts') | trim -%}
    {{ var(role ~ '_schema', role) }}
{%- endmacro %}
