-- One row per order that the load could affect, for its winning version.
--
--   comes_from       where that version is now: arriving, or the shelf facts or deleted
--   was_on, old_day  where the order is stored before the load, or null if it is new
--   goes_to          the shelf on which it belongs
--   last_fetched_at  when any version of it was last fetched
--   last_trusted_at  when a repair last fetched it
--   changed          whether anything has to be written
--
-- It reads load_arriving (arriving.sql) and load_stored (stored.sql).
with versions as (
    select
        _batch_id, _record, order_id, order_day, updated_at, _ingested_at, is_voided,
        cast(null as varchar(16)) as shelf,
        _ingested_at as fetched_at,
        case when _batch_id in {repairs} then _ingested_at end as trusted_at,
        false as is_restaged
    from load_arriving
    union all
    -- Staging a batch again replaces what it gave before. What it no longer gives was never there.
    select
        stored._batch_id, null, stored.order_id, stored.order_day, stored.updated_at,
        stored._ingested_at, stored.is_voided, stored.shelf,
        case
            when stored._batch_id in {ids} and again.order_id is null and aside.order_id is null
            then {never} else stored._last_fetched_at
        end,
        stored._trusted_at,
        again.order_id is not null
    from load_stored as stored
    left join load_arriving as again
        on again._batch_id = stored._batch_id and again.order_id = stored.order_id
    left join (
        select distinct _batch_id, order_id from {ops}.quarantine where _batch_id in {ids}
    ) as aside on aside._batch_id = stored._batch_id and aside.order_id = stored.order_id
),

-- Most orders have one version, and need not be ranked.
contested as (
    select order_id
    from (select order_id from load_arriving union all select order_id from load_stored) as ids
    group by order_id having count(*) > 1
),

rivals as (
    select
        *,
        max(fetched_at) over (partition by order_id) as last_fetched_at,
        max(trusted_at) over (partition by order_id) as last_trusted_at,
        max(shelf) over (partition by order_id) as was_on,
        max(case when shelf is not null then order_day end) over (partition by order_id) as old_day
    from versions
    where order_id in (select order_id from contested)
),

-- The newest version wins, except that a repair voids whatever was fetched before it.
ranked as (
    select
        *,
        row_number() over (
            partition by order_id
            order by
                is_restaged,
                coalesce(_ingested_at < last_trusted_at, false),
                {newest_first},
                _batch_id desc
        ) as newness
    from rivals
),

winners as (
    select
        _batch_id, _record, order_id, order_day, is_voided, shelf, was_on, old_day,
        last_fetched_at, last_trusted_at, last_fetched_at > fetched_at as is_fetched_again
    from ranked
    where newness = 1
    union all
    select
        _batch_id, _record, order_id, order_day, is_voided, shelf, shelf,
        case when shelf is not null then order_day end, fetched_at, trusted_at, false
    from versions
    where not exists (select 1 from contested where contested.order_id = versions.order_id)
),

-- For each day, the newest published batch that lists all of the orders placed on it.
listings as (
    select _batch_id, batch_day, began_at
    from (
        select *, row_number() over (partition by batch_day order by _batch_id desc) as newness
        from (
            select _batch_id, batch_day, began_at from {ops}.loads
            where complete and _batch_id not in {ids}
            union all
            select _batch_id, batch_day, began_at from {ops}.batches
            where complete and _batch_id in {ids}
        ) as published
    ) as numbered
    where newness = 1
),

-- An order is deleted if the shop says so, or if that listing began after the order was last seen.
-- One that the listing holds in quarantine was seen.
placed as (
    select
        winners._batch_id, winners._record, winners.order_id, winners.order_day, is_voided,
        was_on, old_day, last_fetched_at, last_trusted_at, is_fetched_again,
        coalesce(shelf, 'arriving') as comes_from,
        cast(case
            when is_voided then 'deleted'
            when listings.began_at > last_fetched_at and aside.order_id is null then 'deleted'
            else 'facts'
        end as varchar(16)) as goes_to
    from winners
    left join listings on listings.batch_day = winners.order_day
    left join (select distinct _batch_id, order_id from {ops}.quarantine) as aside
        on aside._batch_id = listings._batch_id and aside.order_id = winners.order_id
)

select *, comes_from <> goes_to or is_fetched_again as changed from placed
