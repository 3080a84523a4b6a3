{{ config(unique_key='order_id') }}

with repeated as (
    select order_id from {{ source('raw', 'orders') }} group by order_id having count(*) > 1
),

-- Ranking only the few repeated orders is far cheaper than ranking them all.
superseded as (
    select order_id, fetched_at, page_row
    from {{ source('raw', 'orders') }} semi join repeated using (order_id)
    qualify row_number() over (
        partition by order_id order by updated_at desc, fetched_at desc, page_row desc
    ) > 1
)

select * exclude (email, name, country), order_date::date as order_day
from {{ source('raw', 'orders') }} as batch anti join superseded using (order_id, fetched_at, page_row)
{% if is_incremental() %}
where not exists (
    select 1 from {{ this }} as known
    where known.order_id = batch.order_id and known.updated_at > batch.updated_at
)
{% endif %}
