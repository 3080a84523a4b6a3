-- Each product of the newest catalogue, unless a later one gave the stored row.
select product_key, sku, name, category, product_id, variant_id, _batch_id, _ingested_at
from (
    select
        *,
        row_number() over (partition by product_key order by _ingested_at desc, _record desc) as newness
    from (select *, {product_key} as product_key from {raw}.products) as keyed
) as ranked
where newness = 1 and not exists (
    select 1 from {marts}.dim_products as stored
    where stored.product_key = ranked.product_key and stored._ingested_at > ranked._ingested_at
)
