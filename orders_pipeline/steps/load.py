"""Publish batches that passed the gate: facts, dimensions and ledger in one transaction."""

from collections import Counter
from contextlib import suppress
from datetime import date
from functools import partial

from orders_pipeline import schema
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.steps import versions
from orders_pipeline.steps.context import Blocked, Context, Outcome, in_groups
from orders_pipeline.steps.marts import write_dimensions, write_facts
from orders_pipeline.steps.quality import BLOCKED, PASSED
from orders_pipeline.steps.versions import ARRIVING, GONE, LIVE
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row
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
        write_facts(context, db, batches, stamp)
        write_dimensions(context, db, batches, stamp)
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
