"""Publish batches that passed the gate: facts, dimensions and ledger in one transaction."""

from collections import Counter
from contextlib import suppress
from datetime import date
from functools import partial

from orders_pipeline import schema
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.steps import versions
from orders_pipeline.steps.context import Blocked, Context, Outcome, in_groups
from orders_pipeline.steps.quality import BLOCKED, PASSED
from orders_pipeline.steps.versions import ARRIVING, GONE, LIVE
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row, names
from orders_pipeline.warehouse.tables import LOADS, TOUCHED_DAYS

DELETIONS = "deletions"
DELETED_SHARE, DELETED_COUNT = 0.05, 5


def load(context: Context, days: list[date]) -> Outcome:
    outcome = Outcome()
    wanted = outcome.each(days, context.batch_id)
    with context.ready_warehouse.reading() as db:
        query = "select batch_day, fetched from {ops}.batches where _batch_id in {ids}"
        sizes = dict(db.tuples(query, ids=list(wanted.values())))
    for group in in_groups({day: sizes.get(day, 0) for day in wanted}):
        batch_ids = {day: wanted[day] for day in group}
        try:
            published = context.warehouse.write(partial(_publish, context, batch_ids))
        except Problem as problem:
            _note_failure(context, list(batch_ids.values()), problem)
            published = Outcome(failed=dict.fromkeys(group, problem))
        outcome.done |= published.done
        outcome.failed |= published.failed
    return outcome


def _note_failure(context: Context, ids: list[str], problem: Problem) -> None:
    """For the sweep. If the warehouse is down, it sees a load that never finished."""
    with suppress(Problem), context.warehouse.writing() as db:
        note = "update {ops}.batches set load_error = {error} where _batch_id in {ids}"
        db.run(note, error=str(problem)[:2000], ids=ids)


def _publish(context: Context, batch_ids: dict[date, str], db: Session) -> Outcome:
    outcome = Outcome()
    ids = list(batch_ids.values())
    stored = {
        row["batch_day"]: row
        for row in db.rows("select * from {ops}.batches where _batch_id in {ids}", ids=ids)
    }
    for day in batch_ids:
        if day not in stored or stored[day]["verdict"] != PASSED:
            outcome.failed[day] = _refusal(stored.pop(day, None))
    while stored:
        versions.plan(db, list(stored.values()))
        accounts = _accounts(db, [batch["_batch_id"] for batch in stored.values()])
        stored = {day: batch | accounts[batch["_batch_id"]] for day, batch in stored.items()}
        refused = _unaccounted(stored) or _mass_deletions(context, db, stored)
        if not refused:
            break
        outcome.failed |= refused
        stored = {day: batch for day, batch in stored.items() if day not in refused}
    if stored:
        batches, stamp = list(stored.values()), context.stamp()
        _write_facts(context, db, batches, stamp)
        _write_dimensions(context, db, batches, stamp)
        for row in _write_ledger(db, batches, stamp):
            counts = {
                key: row[key] for key in ("published", "superseded", "quarantined", "deleted")
            }
            outcome.done[row["batch_day"]] = {table.name: {} for table in context.tables.marts} | {
                "fct_orders": {"rows": row["placed"], **counts}
            }
    return outcome


def _refusal(batch: Row | None) -> Problem:
    if batch and batch["verdict"] == BLOCKED:
        return Blocked(
            Cause.GATE, f"refused, as the gate blocked it: {batch['reasons']}", "extract"
        )
    step = "quality" if batch and batch["transformed_at"] else "stage"
    return Blocked(Cause.GATE, "refused, as the gate has not judged the newest batch", step)


def _mass_deletions(context: Context, db: Session, batches: dict[date, Row]) -> dict[date, Problem]:
    """An API that forgets a day looks just like a day whose orders were all deleted."""
    going = db.sql("was = {live} and goes = {gone} and voided = 0", live=LIVE, gone=GONE)
    counts = db.tuples(
        """select order_day, sum(case when {going} then 1 else 0 end),
            sum(case when was = {live} then 1 else 0 end)
        from load_plan where was > 0 and order_day in {days} group by order_day""",
        going=going,
        live=LIVE,
        days=list(batches),
    )
    refused: dict[date, Problem] = {}
    for day, gone, before in (row for row in counts if row[1]):
        batch_id = batches[day]["_batch_id"]
        ((placed, waived),) = db.tuples(
            """select (select count(*) from load_arriving
                where _batch_id = {id} and order_day = {day}),
            (select count(*) from {ops}.overrides
                where _batch_id = {id} and check_name = {check})""",
            id=batch_id,
            day=day,
            check=DELETIONS,
        )
        if waived or (placed and gone <= max(DELETED_COUNT, DELETED_SHARE * before)):
            continue
        reason = f"{DELETIONS}: the source no longer lists {gone:,} of the day's {before:,} orders"
        refused[day] = Blocked(Cause.GATE, reason, "extract")
        db.run(
            """insert into {audit}.failures
                (_batch_id, check_name, outcome, order_id, detail, _load_id, _load_ts)
            select {id}, {check}, 'error', order_id, 'no longer listed', {_load_id}, {_load_ts}
            from load_plan where {going} and order_day = {day}""",
            id=batch_id,
            check=DELETIONS,
            going=going,
            day=day,
            **context.stamp(),
        )
        db.run(
            """update {ops}.batches set verdict = {blocked}, reasons = {reason}
            where _batch_id = {id}""",
            blocked=BLOCKED,
            reason=reason,
            id=batch_id,
        )
    return refused


def _write_facts(context: Context, db: Session, batches: list[Row], stamp: Row) -> None:
    tables = context.tables
    moves = db.tuples("select distinct origin, was, goes, old_day from load_plan where changed")
    kept = {origin for origin, *_ in moves} - {ARRIVING}
    ids = [batch["_batch_id"] for batch in batches]
    for places, view, fields, history in (
        (
            {LIVE: tables.orders, GONE: tables.deleted_orders},
            "int_orders_dedup",
            names(tables.order_fields, "s."),
            ", p.last_fetched_at, p.last_trusted_at",
        ),
        (
            {LIVE: tables.lines, GONE: tables.deleted_lines},
            "int_order_lines_dedup",
            names(tables.line_fields, "s.") + ", p.order_day",
            "",
        ),
    ):
        for place, table in places.items():
            affected = db.sql(
                """order_day in {days}
                and order_id in (select order_id from load_plan where changed and was = {place})""",
                days={day for _, was, _, day in moves if was == place},
                place=place,
            )
            if place in kept:  # a stored version that stays the winner, but moves or was refetched
                db.temp(
                    f"load_kept_{place}", Sql(f"select * from {db.name(table)} where {affected}")
                )
            if any(was == place for _, was, _, _ in moves):
                db.run(Sql(f"delete from {db.name(table)} where {affected}"))
        for origin, goes in {(origin, goes) for origin, _, goes, _ in moves}:
            if origin == ARRIVING:
                rows = db.sql(
                    """{_load_id}, {_load_ts} {history} from {staging}.{view} s
                    join load_plan p on p._record = s._record and p._batch_id = s._batch_id
                    where s._batch_id in {ids}""",
                    history=Sql(history),
                    view=Sql(view),
                    ids=ids,
                    **stamp,
                )
            else:
                rows = Sql(
                    f"""s._load_id, s._load_ts {history} from load_kept_{origin} s
                    join load_plan p on p.order_id = s.order_id where p.changed"""
                )
            db.run(
                """insert into {table} ({columns}) select {fields}, s._batch_id, s._ingested_at,
                {rows} and p.origin = {origin} and p.goes = {goes}""",
                table=db.name(places[goes]),
                columns=names(places[goes].columns),
                fields=Sql(fields),
                rows=rows,
                origin=origin,
                goes=goes,
            )
        db.analyze(db.name(places[LIVE]), "order_day", "order_id")


def _write_dimensions(context: Context, db: Session, batches: list[Row], stamp: Row) -> None:
    customers = db.sql(
        """(select d.* from {staging}.int_orders_dedup d
        join load_arriving a on a._record = d._record and a._batch_id = d._batch_id
        where d._batch_id in {ids} and d.customer_id is not null and a.voided = 0)""",
        ids=[batch["_batch_id"] for batch in batches],
    )
    for table, rows, version in (
        (context.tables.customers, customers, "updated_at"),
        (context.tables.products, db.sql("{raw}.products"), "_ingested_at"),
    ):
        parts = {
            "table": db.name(table),
            "key": Sql(table.key[0]),
            "version": Sql(version),
            "fields": names(table.columns[:-2]),
        }
        db.temp(
            "load_members",
            """select {fields} from (
                select {fields}, row_number() over (
                    partition by {key} order by {version} desc, _ingested_at desc, _record desc
                ) as newness from {rows} as seen
            ) as s
            where newness = 1 and not exists (
                select 1 from {table} t where t.{key} = s.{key} and (t.{version} > s.{version}
                    or (t.{version} = s.{version} and t._ingested_at > s._ingested_at)))""",
            rows=rows,
            **parts,
        )
        db.run("delete from {table} where {key} in (select {key} from load_members)", **parts)
        db.run(
            """insert into {table} ({fields}, _load_id, _load_ts)
            select {fields}, {_load_id}, {_load_ts} from load_members""",
            **parts,
            **stamp,
        )


def _count(db: Session, by: str, rows: str, condition: Sql) -> Counter[object]:
    query = f"select {by}, count(*) from {rows} where {{condition}} group by {by}"
    return Counter(dict(db.tuples(query, condition=condition)))


def _accounts(db: Session, ids: list[str]) -> dict[str, dict[str, int]]:
    """Where each batch's records go, by the plan."""
    ours = db.sql("_batch_id in {ids}", ids=ids)
    arrived = _count(db, "_batch_id", "load_arriving", ours)
    won = _count(db, "_batch_id", "load_plan", db.sql("origin = {new}", new=ARRIVING))
    repeated = _count(db, "_batch_id", "{staging}.int_superseded_records", ours)
    quarantined = _count(db, "_batch_id", "{ops}.quarantine", ours)
    return {
        id_: {
            "published": won[id_],
            "superseded": arrived[id_] - won[id_] + repeated[id_],
            "quarantined": quarantined[id_],
        }
        for id_ in ids
    }


def _unaccounted(batches: dict[date, Row]) -> dict[date, Problem]:
    return {
        day: Blocked(
            Cause.DBT,
            f"{batch['fetched']:,} records were fetched but {found:,} are accounted for; a staging "
            "model must not drop or multiply rows (to leave orders out, give them the status "
            f"'{schema.DELETED}')",
            "transform",
        )
        for day, batch in batches.items()
        if (found := batch["published"] + batch["superseded"] + batch["quarantined"])
        != batch["fetched"]
    }


def _write_ledger(db: Session, batches: list[Row], stamp: Row) -> list[Row]:
    ids = [batch["_batch_id"] for batch in batches]
    placed = _count(db, "order_day", "load_plan", db.sql("goes = {live}", live=LIVE))
    going = db.sql("was = {live} and goes = {gone}", live=LIVE, gone=GONE)
    deleted = _count(db, "order_day", "load_plan", going)
    rows = [
        b | {"placed": placed[b["batch_day"]], "deleted": deleted[b["batch_day"]]} for b in batches
    ]
    db.run("delete from {ops}.loads where _batch_id in {ids}", ids=ids)
    db.insert(LOADS, [row | stamp for row in rows])
    db.run("update {ops}.batches set load_error = null where _batch_id in {ids}", ids=ids)

    moved = db.tuples("select distinct order_day, old_day from load_plan where origin <> goes")
    touched = {day for pair in moved for day in pair if day} | {b["batch_day"] for b in batches}
    sequence = db.value("select coalesce(max(load_seq), 0) + 1 from {ops}.touched_days")
    db.insert(
        TOUCHED_DAYS, [{"load_seq": sequence, "order_day": d, **stamp} for d in sorted(touched)]
    )
    return rows
