-- Each product of the newest catalogue, unless a later one gave the stored row.
select sku, name, category, _batch_id, _ingested_at
from (
    select
        *,
        row_number() over (partition by sku order by _ingested_at desc, _record desc) as newness
    from {raw}.products
) as ranked
where newness = 1 and not exists (
    select 1 from {marts}.dim_products as stored
    where stored.sku = ranked.sku and stored._ingested_at > ranked._ingested_at
)
