{# Limits a model or test to the batches of this run. Run by hand, dbt sees every batch. #}
{% macro in_this_run(column='_batch_id') -%}
    {%- set batch_ids = var('batch_ids', none) -%}
    {%- if batch_ids is none -%}
        1 = 1
    {%- else -%}
        {{ column }} in ('{{ batch_ids | join("', '") }}')
    {%- endif -%}
{%- endmacro %}
