{{ config(severity='warn') }}

select _batch_id, order_id, sku
from {{ ref('int_order_lines_dedup') }} as order_lines
where {{ in_this_run() }}
    and sku is not null
    and (select count(*) from {{ source('raw', 'products') }}) > 0
    and not exists (
        select 1 from {{ source('raw', 'products') }} as products
        where products.sku = order_lines.sku
    )
