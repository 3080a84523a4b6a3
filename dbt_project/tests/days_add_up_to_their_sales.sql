{{ config(tags=['orders_audit']) }}

{% set measures = ['orders'] + var('orders_measures') %}

with entries as (
    select day, currency, 1 as side, {{ measures | join(', ') }} from {{ ref('reporting_daily_sales') }}
    union all
    select day, currency, -1, {{ measures | join(', ') }} from {{ ref('reporting_sales') }}
)

select day, currency
from entries
group by day, currency
having min(side) = max(side)
    {% for measure in measures %} or sum(side * {{ measure }}) <> 0 {% endfor %}
