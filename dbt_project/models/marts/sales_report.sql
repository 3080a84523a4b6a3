-- The hooks share the model's transaction: a day is cleared, rewritten and ticked off as one.
{{ config(
    materialized='incremental',
    incremental_strategy='append',
    pre_hook="{% if is_incremental() %} delete from {{ this }} where order_day in {{ days_to_report() }} {% endif %}",
    post_hook="{{ record_report_progress() }}",
    sort='order_day',
    dist='all',
) }}
-- depends_on: {{ source('ops', 'loads') }}, {{ source('ops', 'touched_days') }}, {{ source('ops', 'progress') }}

with orders as (
    select
        order_day,
        currency,
        status,
        total,
        refunded,
        _ingested_at,
        {{ var('is_sale') }} as is_sale
    from {{ source('marts', 'fct_orders') }}
    where order_day in {{ days_to_report() }}
)

select
    order_day,
    currency,
    count(case when is_sale then 1 end) as orders,
    cast(sum(case when is_sale then total else 0 end) as decimal(18, 4)) as gross,
    cast(sum(case when is_sale then refunded else 0 end) as decimal(18, 4)) as refunded,
    cast(sum(case when is_sale then total - refunded else 0 end) as decimal(18, 4)) as net,
    count(case when status = 'pending' then 1 end) as pending_orders,
    count(case when status = 'cancelled' then 1 end) as cancelled_orders,
    max(_ingested_at) as _ingested_at,
    {{ load_stamp() }}
from orders
group by order_day, currency
