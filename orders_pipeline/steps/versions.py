"""Decide, for every order that a load could affect, which version stands and where.

The result depends only on which batches are published, never on their order.
"""

from datetime import datetime

from orders_pipeline.schema import DELETED
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row

ARRIVING, LIVE, GONE = 0, 1, 2
NEVER = datetime(1970, 1, 1)


def plan(db: Session, batches: list[Row]) -> None:
    """Leave the temporary table `load_plan`: one row per order, for its winning version.

    `origin` is where that version is now, `was` where the order was stored, if anywhere,
    and `goes` where it belongs. `changed` says whether anything has to be written.
    """
    ids = [batch["_batch_id"] for batch in batches]
    days = [batch["batch_day"] for batch in batches]
    db.temp(
        "load_arriving",
        """select _batch_id, _record, order_id, order_day, updated_at, _ingested_at,
            case when status = {deleted} then 1 else 0 end as voided
        from {staging}.int_orders_dedup d
        where _batch_id in {ids} and not exists (
            select 1 from {ops}.quarantine q
            where q._batch_id in {ids} and q._batch_id = d._batch_id and q._record = d._record)""",
        ids=ids,
        deleted=DELETED,
    )
    stored = [
        db.sql(
            """select _batch_id, order_id, order_day, updated_at, _ingested_at, _last_fetched_at,
                _trusted_at, case when status = {deleted} then 1 else 0 end as voided,
                {place} as origin
            from {table} where {condition}""",
            deleted=DELETED,
            place=place,
            table=db.sql(table),
            condition=db.sql(condition, days=days),
        )
        for place, table in ((LIVE, "{marts}.fct_orders"), (GONE, "{ops}.deleted_orders"))
        for condition in (
            "order_day in {days}",
            db.among("order_id", "select order_id from load_arriving")
            + " and order_day not in {days}",
        )
    ]
    db.temp("load_stored", Sql(" union all ".join(stored)))
    db.temp(
        "load_newest",
        """select _batch_id, batch_day, began_at from (
            select *, row_number() over (partition by batch_day order by _batch_id desc) as newness
            from (select _batch_id, batch_day, began_at from {ops}.loads
                    where complete and _batch_id not in {ids}
                union all select _batch_id, batch_day, began_at from {ops}.batches
                    where complete and _batch_id in {ids}) as published
        ) as ranked where newness = 1""",
        ids=ids,
    )
    repairs = [batch["_batch_id"] for batch in batches if batch["repair"]]
    db.temp("load_plan", _PLAN, ids=ids, repairs=repairs, never=NEVER, live=LIVE, gone=GONE)


_PLAN = """
with contested as (
    select order_id
    from (select order_id from load_arriving union all select order_id from load_stored) as ids
    group by order_id having count(*) > 1
),
versions as (
    select _batch_id, _record, order_id, order_day, updated_at, _ingested_at, voided, 0 as origin,
        _ingested_at as fetched_at,
        case when _batch_id in {repairs} then _ingested_at end as trusted_at,
        0 as restaged
    from load_arriving
    union all
    -- Staging a batch again replaces what it gave before; what it no longer gives was never there.
    select s._batch_id, null, s.order_id, s.order_day, s.updated_at, s._ingested_at, s.voided,
        s.origin,
        case when s._batch_id in {ids} and a.order_id is null and q.order_id is null then {never}
            else s._last_fetched_at end,
        s._trusted_at,
        case when a.order_id is null then 0 else 1 end
    from load_stored s
    left join load_arriving a on a._batch_id = s._batch_id and a.order_id = s.order_id
    left join (select distinct _batch_id, order_id from {ops}.quarantine where _batch_id in {ids}) q
        on q._batch_id = s._batch_id and q.order_id = s.order_id
),
history as (
    select *,
        max(fetched_at) over (partition by order_id) as last_fetched_at,
        max(trusted_at) over (partition by order_id) as last_trusted_at,
        max(origin) over (partition by order_id) as was,
        max(case when origin > 0 then order_day end) over (partition by order_id) as old_day
    from versions where order_id in (select order_id from contested)
),
ranked as (
    select *, row_number() over (
        partition by order_id
        order by restaged, case when _ingested_at < last_trusted_at then 1 else 0 end,
            updated_at desc, _ingested_at desc, _batch_id desc
    ) as newness
    from history
),
winners as (
    select _batch_id, _record, order_id, order_day, voided, origin, was, old_day,
        last_fetched_at, last_trusted_at, last_fetched_at > fetched_at as fetched_again
    from ranked where newness = 1
    union all
    select _batch_id, _record, order_id, order_day, voided, origin, origin,
        case when origin > 0 then order_day end, fetched_at, trusted_at, false
    from versions v where not exists (select 1 from contested c where c.order_id = v.order_id)
),
placed as (
    select w.*, case
        when w.voided = 1 or (n.began_at > w.last_fetched_at and held.order_id is null) then {gone}
        else {live} end as goes
    from winners w
    left join load_newest n on n.batch_day = w.order_day
    left join (select distinct _batch_id, order_id from {ops}.quarantine) held
        on held._batch_id = n._batch_id and held.order_id = w.order_id
)
select *, origin <> goes or fetched_again as changed from placed
"""
