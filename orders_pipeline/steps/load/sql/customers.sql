-- Each customer as on their most recently changed order, unless a newer order gave the stored row.
select customer_id, email, name, country, updated_at, _batch_id, _ingested_at
from (
    select
        *,
        row_number() over (
            partition by customer_id order by {newest_first}, _record desc
        ) as newness
    from (
        select
            version.customer_id, version.email, version.name, version.country,
            version.updated_at, version._batch_id, version._ingested_at, version._record
        from {staging}.int_orders_dedup as version
        join load_arriving as arriving
            on arriving._record = version._record and arriving._batch_id = version._batch_id
        where version._batch_id in {ids}
            and version.customer_id is not null and not arriving.is_voided
    ) as seen
) as ranked
where newness = 1 and not exists (
    select 1 from {marts}.dim_customers as stored
    where stored.customer_id = ranked.customer_id and (
        stored.updated_at > ranked.updated_at
        or (stored.updated_at = ranked.updated_at and stored._ingested_at > ranked._ingested_at)
    )
)
