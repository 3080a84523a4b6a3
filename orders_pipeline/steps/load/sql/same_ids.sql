-- The records of these batches that share an id with an order of the other origin, API or history,
-- though the two were placed over a day apart. What is stored stays. In one load, the history's does.
with arriving as (
    select
        _batch_id, _record, _ingested_at, order_id, order_date, updated_at, order_day, currency,
        {from_history} as from_history
    from {staging}.int_orders_dedup as version
    where _batch_id in {ids} and order_id not in ({vouched_for}) and not exists (
        select 1 from {ops}.quarantine as aside
        where aside._batch_id in {ids}
            and aside._batch_id = version._batch_id and aside._record = version._record
    )
),

-- A history's order whose day now comes with another prefix is about to give its id up.
stored as (
    select order_id, order_date, order_day, {from_history} as from_history
    from ({stored}) as shelves
    where not {from_history} or not exists (
        select 1
        from {ops}.batches as renaming
        join {ops}.loads as loaded on loaded.batch_day = renaming.batch_day
        where renaming._batch_id in {ids} and loaded._batch_id = shelves._batch_id
            and renaming.id_prefix <> coalesce(loaded.id_prefix, '')
    )
),

staying as (
    select * from stored
    union all
    select order_id, order_date, order_day, from_history from arriving
    where from_history and order_id not in (select order_id from stored where not from_history)
)

select
    _batch_id, _record, _ingested_at, arriving.order_id, updated_at, arriving.order_day, currency,
    min(staying.order_day) as other_day
from arriving
join staying on staying.order_id = arriving.order_id and staying.from_history <> arriving.from_history
where staying.order_date < arriving.order_date - interval '1 day'
    or staying.order_date > arriving.order_date + interval '1 day'
group by 1, 2, 3, 4, 5, 6, 7
