-- A unique_key would leave the old lines of an order whose new version has none.
{{ config(
    incremental_strategy='append',
    pre_hook="{% if is_incremental() %}
        delete from {{ this }} where order_id in (
            select order_id from {{ ref('fct_orders') }}
            semi join {{ source('raw', 'orders') }} using (order_id, fetched_at, page_row)
        )
    {% endif %}",
) }}

select order_id, line_id, sku, name, quantity, unit_price, amount, order_day
from {{ source('raw', 'order_lines') }}
inner join {{ ref('fct_orders') }} using (order_id, fetched_at, page_row)
