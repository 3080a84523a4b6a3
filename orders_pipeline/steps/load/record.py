"""Enter a load in the ledger, with the days that it touched."""

from datetime import date

from orders_pipeline.steps import ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.load.plan import Plan
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.tables import LOADS, TOUCHED_DAYS


def enter(
    context: Context, db: Session, plan: Plan, placed: dict[date, int], stamp: Row
) -> Outcome:
    outcome, loads = Outcome(), []
    for batch in plan.batches:
        day = batch["batch_day"]
        deleted = sum(m.orders for m in plan.moves if m.is_deletion and m.order_day == day)
        counts = plan.accounts[batch["_batch_id"]] | {"deleted": deleted}
        loads.append(batch | counts | {"placed": placed[day]} | stamp)
        outcome.done[day] = {table.name: {} for table in context.tables.marts}
        outcome.done[day]["fct_orders"] = {"rows": placed[day], **counts}
    db.run("delete from {ops}.loads where _batch_id in {ids}", ids=plan.ids)
    db.insert(LOADS, loads)
    db.run("update {ops}.batches set load_error = null where _batch_id in {ids}", ids=plan.ids)

    sequence = db.value("select coalesce(max(load_seq), 0) + 1 from {ops}.touched_days")
    touched = sorted(plan.touched_days)
    db.insert(TOUCHED_DAYS, [{"load_seq": sequence, "order_day": d, **stamp} for d in touched])
    if others := plan.touched_days - set(plan.days):
        outcome.restated = {
            day: {"fct_orders": {"rows": placed[day]}, "fct_order_lines": {}}
            for day in others & ledger.published_days(db)
        }
        outcome.still_blocked = others & ledger.blocked_days(db).keys()
    return outcome
