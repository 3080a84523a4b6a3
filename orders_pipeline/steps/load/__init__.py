"""Publish batches that passed the gate: facts, dimensions and ledger in one transaction.

`plan` decides where every order goes, `guards` refuse a plan that cannot be right, `write`
carries it out, and `record` enters it in the ledger. Their SQL is in `sql/`.
"""

from contextlib import suppress
from datetime import date
from functools import partial

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.steps import ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.load import guards, record, write
from orders_pipeline.steps.load.plan import Plan, make_plan
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Row


def load(context: Context, days: list[date]) -> Outcome:
    outcome = Outcome()
    wanted = outcome.each(days, context.batch_id)
    for group in _groups(context, wanted):
        batch_ids = {day: wanted[day] for day in group}
        try:
            outcome.add(context.ready_warehouse.write(partial(_publish, context, batch_ids)))
        except Problem as problem:
            _note_failure(context, list(batch_ids.values()), problem)
            outcome.failed |= dict.fromkeys(group, problem)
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


def _publish(context: Context, batch_ids: dict[date, str], db: Session) -> Outcome:
    outcome = Outcome()
    batches = _passed_batches(db, batch_ids, outcome)
    if plan := _acceptable_plan(context, db, batches, outcome):
        stamp = context.stamp()
        expected = guards.expected_counts(db, plan)
        write.facts(context.tables, db, plan, stamp)
        write.dimensions(context.tables, db, plan, stamp)
        outcome.add(record.enter(context, db, plan, expected, stamp))
        outcome.checks += guards.check_facts(
            context, db, expected, [*outcome.done, *outcome.restated]
        )
    return outcome


def _passed_batches(db: Session, batch_ids: dict[date, str], outcome: Outcome) -> list[Row]:
    query = "select * from {ops}.batches where _batch_id in {ids} order by _batch_id"
    stored = {row["batch_day"]: row for row in db.rows(query, ids=list(batch_ids.values()))}
    for day in batch_ids:
        if day not in stored or stored[day]["verdict"] != ledger.PASSED:
            outcome.failed[day] = _refusal(stored.pop(day, None))
    return list(stored.values())


def _refusal(batch: Row | None) -> Problem:
    if batch and batch["verdict"] == ledger.BLOCKED:
        message = f"refused, as the gate blocked it: {batch['reasons']}"
        return Problem(Cause.GATE, message, resume_from="extract")
    step = "quality" if batch and batch["transformed_at"] else "stage"
    message = "refused, as the gate has not judged the newest batch"
    return Problem(Cause.GATE, message, resume_from=step)


def _acceptable_plan(
    context: Context, db: Session, batches: list[Row], outcome: Outcome
) -> Plan | None:
    """A refused batch changes what the others meet, so they are planned again without it."""
    while batches:
        plan = make_plan(context.tables, db, batches)
        refused = guards.refusals(context, db, plan)
        if not refused.failed:
            return plan
        outcome.add(refused)
        batches = [batch for batch in batches if batch["batch_day"] not in refused.failed]
    return None
