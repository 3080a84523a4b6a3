{{ config(tags=['orders_audit']) }}

with entries as (
    select day, currency, net_sales from {{ ref('reporting_product_sales') }}
    union all
    select day, currency, -net_sales from {{ ref('reporting_sales') }}
)

select day, currency, sum(net_sales) as difference
from entries
group by day, currency
having sum(net_sales) <> 0
