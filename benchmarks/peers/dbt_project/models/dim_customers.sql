{{ config(unique_key='customer_id') }}

select distinct on (customer_id) customer_id, email, name, country, updated_at
from {{ source('raw', 'orders') }} as batch
where customer_id is not null
{% if is_incremental() %}
    and not exists (
        select 1 from {{ this }} as known
        where known.customer_id = batch.customer_id and known.updated_at > batch.updated_at
    )
{% endif %}
order by customer_id, updated_at desc
