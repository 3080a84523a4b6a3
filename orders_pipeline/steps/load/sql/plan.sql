-- One row per order that the load could affect, for its winning version.
--
--   comes_from       where that version is now: arriving, or the shelf facts, held or deleted
--   was_on, old_day  where the order is stored before the load, or null if it is new
--   goes_to          the shelf on which it belongs, or `renamed` if it lives on under another id
--   last_fetched_at  when any version of it was last fetched
--   last_trusted_at  when a repair last fetched it
--   only_from_api    whether no history has given a version of it
--   changed          whether anything has to be written
--
-- Each table load_NAME that it reads is made by NAME.sql.
with versions as (
    select
        _batch_id, _record, order_id, order_day, updated_at, _ingested_at, is_voided,
        cast(null as varchar(16)) as shelf,
        _ingested_at as fetched_at,
        case
            when _batch_id in (select _batch_id from load_published where repair) then _ingested_at
        end as trusted_at,
        -- A batch from before format 3 has no prefix, and its orders stay as they were published.
        not {from_history} and _batch_id in (
            select _batch_id from load_published where id_prefix is not null
        ) as only_from_api,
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
        coalesce(stored._only_from_api, false),
        again.order_id is not null
    from load_stored as stored
    left join load_arriving as again
        on again._batch_id = stored._batch_id and again.order_id = stored.order_id
    left join (select distinct _batch_id, order_id from load_unusable) as aside
        on aside._batch_id = stored._batch_id and aside.order_id = stored.order_id
),

-- Most orders have one version, and need not be ranked.
contested as (
    select order_id
    from (select order_id from load_arriving union all select order_id from load_stored) as ids
    group by order_id having count(*) > 1
),

-- Once the API has given an order, what a history says of it counts for nothing.
sourced as (
    select
        *,
        {from_history} and min(case when {from_history} then 1 else 0 end)
            over (partition by order_id) = 0 as is_overruled
    from versions
    where order_id in (select order_id from contested)
),

-- After its day, a batch's id gives the time at which its run began.
rivals as (
    select
        *,
        substring(_batch_id, 10, 21) as run_began,
        max(case when not is_overruled then fetched_at end) over (partition by order_id) as last_fetched_at,
        max(case when not is_overruled then trusted_at end) over (partition by order_id) as last_trusted_at,
        min(case when only_from_api then 1 else 0 end) over (partition by order_id) = 1 as all_from_api,
        max(shelf) over (partition by order_id) as was_on,
        max(case when shelf is not null then order_day end) over (partition by order_id) as old_day,
        first_value(order_day) over (
            partition by order_id
            order by is_overruled, is_restaged, substring(_batch_id, 10, 21) desc, {newest_first}
            rows between unbounded preceding and unbounded following
        ) as latest_day
    from sourced
),

dated as (
    select
        *,
        max(case when order_day <> latest_day and not is_overruled then run_began end)
            over (partition by order_id) as last_on_another_day
    from rivals
),

-- The newest version wins. A repair voids whatever was fetched before it, and so does a move to
-- another day.
ranked as (
    select
        *,
        row_number() over (
            partition by order_id
            order by
                is_overruled,
                is_restaged,
                coalesce(_ingested_at < last_trusted_at, false),
                order_day <> latest_day or coalesce(run_began < last_on_another_day, false),
                {newest_first},
                _batch_id desc
        ) as newness
    from dated
),

winners as (
    select
        _batch_id, _record, order_id, order_day, updated_at, is_voided, shelf, was_on, old_day,
        last_fetched_at, last_trusted_at, all_from_api as only_from_api,
        last_fetched_at > fetched_at or all_from_api <> only_from_api as has_news
    from ranked
    where newness = 1
    union all
    select
        _batch_id, _record, versions.order_id, order_day, updated_at, is_voided, shelf, shelf,
        case when shelf is not null then order_day end, fetched_at, trusted_at, only_from_api, false
    from versions
    left join contested on contested.order_id = versions.order_id
    where contested.order_id is null
),

quarantined as (
    select
        usable.order_id,
        max(unusable._ingested_at) as last_fetched_at,
        max(case when {outranks} then 1 else 0 end) = 1 as is_newer
    from winners as usable
    join load_unusable as unusable on unusable.order_id = usable.order_id
    group by usable.order_id
),

-- An order is deleted if the shop says so, or if its day's listing began after it was last seen.
-- It is held while its newest version is in quarantine, and until its day is published. So is one
-- that the API places on a history's day and that the history lacks, until someone vouches for it.
placed as (
    select
        winners._batch_id, winners._record, winners.order_id, winners.order_day, is_voided,
        was_on, old_day, winners.last_fetched_at, last_trusted_at, only_from_api, has_news,
        coalesce(shelf, 'arriving') as comes_from,
        cast(case
            when is_renamed then 'renamed'
            when is_voided then 'deleted'
            when listed_at > winners.last_fetched_at
                and coalesce(listed_at > quarantined.last_fetched_at, true) then 'deleted'
            when quarantined.is_newer then 'held'
            when is_not_in_history then 'held'
            when winners.order_day in {lost} then 'held'
            when winners.order_day in (select batch_day from load_published) then 'facts'
            else 'held'
        end as varchar(16)) as goes_to
    from (
        select
            winners.*,
            case when {from_history} then began_at_for_history else began_at end as listed_at,
            {from_history} and history.id_prefix <> coalesce(its_prefix, '') as is_renamed,
            {not_in_history} as is_not_in_history
        from winners
        left join ({histories}) as history on history.batch_day = winners.order_day
        left join (select _batch_id as its_batch, id_prefix as its_prefix from load_published) as own
            on its_batch = winners._batch_id
        left join load_listings as listing on listing.batch_day = winners.order_day
    ) as winners
    left join quarantined on quarantined.order_id = winners.order_id
)

select *, comes_from <> goes_to or has_news as changed from placed
