"""What a run makes sure of before it writes: whose warehouse and lake these are, and that nothing
is missing from them. `make_ready` reads no order, so it costs the same however many there are.
"""

from collections import defaultdict
from collections.abc import Collection, Iterable
from datetime import date

from orders_pipeline.days import describe
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import Lake
from orders_pipeline.steps.integrity import erased, ownership, records
from orders_pipeline.warehouse import Session, Warehouse, totals
from orders_pipeline.warehouse.meta import QUARANTINE_COUNTS, QUARANTINED, RESTORING
from orders_pipeline.warehouse.setup import Place, Survey, prepare, survey
from orders_pipeline.warehouse.tables import Tables
from orders_pipeline.warehouse.totals import Totals


def make_ready(warehouse: Warehouse, lake: Lake, models: Iterable[Place]) -> None:
    """Refuse a stranger or damage; create and migrate; bring the lake's record up to the ledger."""
    recorded = records.in_lake(lake)  # first: the lake follows the ledger, and so is never ahead
    with warehouse.reading() as db:
        found = survey(warehouse, db)
        ownership.refuse_strangers(warehouse.settings, lake, found.meta)
        ownership.refuse_other_warehouse(warehouse, db, lake, found)
        entered = records.in_ledger(db) if found.has_digests and not found.lost else None
        if faults := damage(db, found, recorded, entered):
            raise Problem(Cause.DAMAGE, "; ".join(faults))
        is_settled = found.is_current and ownership.is_claimed(lake, found.meta)
        is_behind = not is_settled or entered != recorded
        is_behind |= not erased.is_in_step(warehouse.settings, lake, found.meta)
    prepare(warehouse, models, known=found)
    if is_behind:
        with warehouse.writing() as db:
            ownership.claim(warehouse, lake, db)
            erased.bring_in_step(warehouse.settings, db, lake)
            records.copy_to_lake(db, lake, recorded)


def refuse_damaged_days(tables: Tables, db: Session, days: Collection[date]) -> dict[date, Totals]:
    """Before anything is built on these days. Returns their totals."""
    if not days:
        return defaultdict(Totals)
    found, differing = totals.compare(db, tables, days)
    if differing:
        raise Problem(Cause.DAMAGE, disagreement(tables, differing))
    return found


def disagreement(tables: Tables, differing: dict[date, set[str]]) -> str:
    shelves = [
        shelf for shelf in tables.shelves if any(shelf.name in s for s in differing.values())
    ]
    listed = ", ".join(
        f"{shelf.orders.name}, {shelf.lines.name} or their adjustments" for shelf in shelves
    )
    return f"{listed} no longer add up to what was published for {describe(differing)}"


def damage(
    db: Session, found: Survey, recorded: records.Records, entered: records.Records | None = None
) -> list[str]:
    """What can be seen without reading the orders."""
    if not found.is_set_up:
        lost = f"the lake records {len(recorded.loads):,} loads, but the warehouse has no ledger"
        return [lost] if recorded.loads else []
    if found.lost:
        return [f"gone from the warehouse: {', '.join(found.lost)}"]
    if RESTORING in found.meta:
        return ["a restore has not finished"]
    if not found.has_digests:
        older = f"the lake records {len(recorded.loads):,} loads that are newer than the warehouse"
        return [older] if recorded.loads else []
    faults = records.lacking(recorded, entered or records.in_ledger(db))
    ((marks, untotalled, quarantined),) = db.tuples(
        """select (select count(*) from {ops}.progress),
        (select count(*) from {ops}.loads
            where batch_day not in (select order_day from {ops}.days)),
        {quarantined}""",
        quarantined=db.sql(QUARANTINE_COUNTS),
    )
    if marks != 2 or untotalled:
        faults.append(f"rows are gone from {'ops.days' if untotalled else 'ops.progress'}")
    if found.meta.get(QUARANTINED, "0 0") != quarantined:
        faults.append("ops.published_quarantine or ops.unresolved_orders has been changed")
    return faults
