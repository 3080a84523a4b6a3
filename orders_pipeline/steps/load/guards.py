"""What a load checks for itself, before it writes and before it commits."""

from collections import Counter
from datetime import date

from orders_pipeline import schema
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.steps import ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.gate import failures
from orders_pipeline.steps.load.plan import Plan, statement
from orders_pipeline.steps.outcome import CheckResult, Outcome
from orders_pipeline.warehouse import Session

DELETIONS = "deletions"
DELETED_SHARE, DELETED_COUNT = 0.05, 5


def refusals(context: Context, db: Session, plan: Plan) -> Outcome:
    unaccounted = _unaccounted(plan)
    return Outcome(failed=unaccounted) if unaccounted else _mass_deletions(context, db, plan)


def _unaccounted(plan: Plan) -> dict[date, Problem]:
    return {
        batch["batch_day"]: Problem(
            Cause.DBT,
            f"{batch['fetched']:,} records were fetched but {found:,} are accounted for; a staging "
            "model must not drop or multiply rows (to leave orders out, give them the status "
            f"'{schema.DELETED}')",
            resume_from="transform",
        )
        for batch in plan.batches
        if (found := sum(plan.accounts[batch["_batch_id"]].values())) != batch["fetched"]
    }


def _mass_deletions(context: Context, db: Session, plan: Plan) -> Outcome:
    """An API that forgets a day looks just like a day whose orders were all deleted."""
    outcome = Outcome()
    if not any(move.is_deletion for move in plan.moves):
        return outcome
    for batch in plan.batches:
        where = {"id": batch["_batch_id"], "day": batch["batch_day"], "check": DELETIONS}
        ((going, before, listed, waived),) = db.tuples(statement("deletions"), **where)
        is_few = listed and going <= max(DELETED_COUNT, DELETED_SHARE * before)
        if not going or is_few or waived:
            continue
        summary = f"the source no longer lists {going:,} of the day's {before:,} orders"
        reason = f"{DELETIONS}: {summary}"
        db.run(statement("note_deletions"), **where, **context.stamp())
        ledger.store_verdict(db, [batch["_batch_id"]], reason, context.clock())
        day = batch["batch_day"]
        orders = failures.orders_by_check(db, [batch["_batch_id"]])[day, DELETIONS]
        outcome.failed[day] = Problem(Cause.GATE, reason, resume_from="extract")
        outcome.checks.append(CheckResult(DELETIONS, day, False, "error", summary, orders=orders))
    return outcome


def _count_facts(db: Session, days: set[date]) -> Counter[date]:
    query = (
        "select order_day, count(*) from {marts}.fct_orders where order_day in {days} group by 1"
    )
    return Counter(dict(db.tuples(query, days=days)))


def expected_counts(db: Session, plan: Plan) -> dict[date, int]:
    """How many orders each touched day must have in the facts afterwards."""
    counts = _count_facts(db, plan.touched_days)
    for move in plan.moves:
        if move.was_on == "facts" and move.old_day:
            counts[move.old_day] -= move.orders
        if move.goes_to == "facts":
            counts[move.order_day] += move.orders
    return {day: counts[day] for day in plan.touched_days}


def check_facts(
    context: Context, db: Session, expected: dict[date, int], days: list[date]
) -> list[CheckResult]:
    """A wrong count raises, which rolls the load back."""
    found = _count_facts(db, set(expected))
    for day, count in expected.items():
        if found[day] != count:
            message = (
                f"row_count: the load would leave {found[day]:,} orders on {day}, not {count:,}"
            )
            raise Problem(Cause.WAREHOUSE, f"{message}; does a trigger or a rule change the table?")
    table = context.tables.orders
    declared = {column.name for column in table.columns}
    stored = db.columns_of(db.sql("select * from {table}", table=db.name(table)))
    extra = ", ".join(name for name in stored if name not in declared)
    drift = f"not declared, so null in new rows: {extra}" if extra else ""
    return [
        result
        for day in days
        for result in (
            CheckResult("row_count", day, True, "error", metadata={"rows": found[day]}),
            CheckResult("schema", day, not drift, "warn", drift),
            CheckResult(DELETIONS, day, True, "error"),
        )
    ]
