{# The Dagster run that is writing, and when. #}
{% macro load_stamp() -%}
    cast('{{ var("load_id", invocation_id) }}' as varchar(64)) as _load_id,
    cast('{{ run_started_at.strftime("%Y-%m-%d %H:%M:%S.%f") }}' as timestamp) as _load_ts
{%- endmacro %}
