"""Publish batches that passed the gate: facts, dimensions and ledger in one transaction.

`identity` sets aside a record whose id another order has, `plan` decides where every order goes,
`guards` refuse a plan that cannot be right, `write` carries it out, and `record` enters it in the
ledger. The lake's record follows the commit. Their SQL is in `sql/`.
"""

from contextlib import suppress
from datetime import date
from functools import partial

from orders_pipeline.errors import Problem
from orders_pipeline.lake.batches import is_history
from orders_pipeline.lake.ledger import Load
from orders_pipeline.step_names import StepName
from orders_pipeline.steps import integrity, ledger, raw
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.integrity import records
from orders_pipeline.steps.load import guards, identity, record, restatements, write
from orders_pipeline.steps.load.plan import Plan, accounts, for_new_batches
from orders_pipeline.steps.outcome import Outcome, out_of_order
from orders_pipeline.warehouse import Session, totals
from orders_pipeline.warehouse.base import Row


def load(context: Context, days: list[date]) -> Outcome:
    outcome = Outcome()
    wanted = outcome.each(days, context.batch_id)
    if outcome.failed:
        with context.ready_warehouse.reading() as db:
            outcome.failed |= dict.fromkeys(
                ledger.lost_days(db) & {*outcome.failed}, ledger.lost_problem()
            )
    for group in _groups(context, wanted):
        batch_ids = {day: wanted[day] for day in group}
        try:
            published, loads = context.ready_warehouse.write(partial(_publish, context, batch_ids))
            records.write_loads(context.lake, loads)
            outcome.add(published)
        except Problem as problem:
            _note_failure(context, list(batch_ids.values()), problem)
            outcome.failed |= dict.fromkeys(group, problem)
    restatements.tell(outcome.restatements, context.say)
    for day in outcome.succeeded & outcome.restated.keys():  # by another of this run's groups
        del outcome.restated[day]
    return outcome


def _groups(context: Context, wanted: dict[date, str]) -> list[list[date]]:
    sizes = {}
    if len(wanted) > 1:
        with context.ready_warehouse.reading() as db:
            query = "select batch_day, fetched from {ops}.batches where _batch_id in {ids}"
            sizes = dict(db.tuples(query, ids=list(wanted.values())))
    return list(ledger.in_groups({day: sizes.get(day, 0) for day in wanted}))


def _note_failure(context: Context, ids: list[str], problem: Problem) -> None:
    """For the sweep. If the warehouse is down, it sees a load that never finished."""
    with suppress(Problem), context.warehouse.writing() as db:
        note = "update {ops}.batches set load_error = {error} where _batch_id in {ids}"
        db.run(note, error=str(problem)[:2000], ids=ids)


def _publish(
    context: Context, batch_ids: dict[date, str], db: Session
) -> tuple[Outcome, list[Load]]:
    outcome, stamp = Outcome(), context.stamp()
    standing = ledger.Standing.read(db, context.run_id)
    passed = _passed_batches(db, batch_ids, standing.lost, outcome)
    plan, batches = _acceptable_plan(context, db, passed, standing, stamp, outcome)
    if not plan:
        return outcome, []
    before = integrity.refuse_damaged_days(context.tables, db, plan.written_days - plan.replaced)
    published = standing.published
    was = restatements.figures(db, plan, published, "{ops}.published_quarantine")
    write.facts(context.tables, db, plan)
    write.dimensions(context.tables, db, plan, stamp)
    write.forget_parted_customers(context.tables, db, plan)
    after = totals.measure(db, context.tables, plan.written_days)
    guards.refuse_wrong_counts(plan, before, after)
    restated = restatements.between(was, restatements.figures(db, plan, published, "load_unusable"))
    outcome.add(record.enter(context, db, plan, batches, after, restated, stamp))
    outcome.still_blocked = outcome.restated.keys() & standing.blocked.keys()
    outcome.checks += guards.results(context, db, after, [*outcome.done, *outcome.restated])
    return outcome, records.loads_of(db, context.lake, plan.ids)


def _passed_batches(
    db: Session, batch_ids: dict[date, str], lost_days: set[date], outcome: Outcome
) -> list[Row]:
    query = "select * from {ops}.batches where _batch_id in {ids} order by _batch_id"
    stored = {row["batch_day"]: row for row in db.rows(query, ids=list(batch_ids.values()))}
    newest = (
        "select batch_day, max(_batch_id) from {ops}.loads where batch_day in {days} group by 1"
    )
    lost = dict(db.tuples(newest, days=lost_days)) if lost_days else {}
    thinned = raw.thinned(db, list(stored.values()))
    for day, batch_id in batch_ids.items():
        if batch_id <= lost.get(day, ""):  # on its own, an old batch would lack later changes
            outcome.failed[day] = ledger.lost_problem()
            stored.pop(day, None)
        elif day not in stored or stored[day]["verdict"] != ledger.PASSED:
            outcome.failed[day] = _refusal(stored.pop(day, None))
        elif batch_id in thinned:
            outcome.failed[day] = out_of_order(
                f"the batch of {day} has lost rows in raw", "transform"
            )
            del stored[day]
    return list(stored.values())


def _refusal(batch: Row | None) -> Problem:
    if batch and batch["verdict"] == ledger.BLOCKED:
        return ledger.blocked_problem(batch["reasons"], ledger.REFUSED)
    step: StepName = "quality" if batch and batch["transformed_at"] else "stage"
    return out_of_order("refused, as the gate has not judged the newest batch", step)


def _acceptable_plan(
    context: Context,
    db: Session,
    batches: list[Row],
    standing: ledger.Standing,
    stamp: Row,
    outcome: Outcome,
) -> tuple[Plan | None, list[Row]]:
    """A refused batch changes what the others meet, so they are planned again without it.

    A repair, or the new fetch of a lost day, does not build on damage: it takes its place.
    """
    lost = standing.lost
    replaced = lost | _days_to_repair(context, db, batches)
    while batches:
        ids = [batch["_batch_id"] for batch in batches]
        if standing.has_history or any(map(is_history, ids)):
            identity.set_aside_same_ids(context.tables, db, ids, stamp)
        plan = for_new_batches(context.tables, db, batches, replaced, lost, stamp)
        counted = accounts(db, plan)
        batches = [batch | counted[batch["_batch_id"]] for batch in batches]
        refused = guards.refusals(context, db, plan, batches)
        if not refused.failed:
            return plan, batches
        outcome.add(refused)
        batches = [batch for batch in batches if batch["batch_day"] not in refused.failed]
    return None, []


def _days_to_repair(context: Context, db: Session, batches: list[Row]) -> set[date]:
    """Those that are damaged, and whose repair is not yet published."""
    if not (repairs := [batch for batch in batches if batch["repair"] and batch["complete"]]):
        return set()
    published = set(db.column("select _batch_id from {ops}.loads"))
    days = {batch["batch_day"] for batch in repairs if batch["_batch_id"] not in published}
    return set(totals.compare(db, context.tables, days)[1])
