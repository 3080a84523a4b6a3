"""Show what blocks a day, and record a person's decision to publish it all the same."""

from collections import Counter
from dataclasses import dataclass
from datetime import date
from decimal import Decimal

from orders_pipeline.errors import Cause, Problem, UsageError
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.gate.failures import with_amounts
from orders_pipeline.steps.ledger import BLOCKED
from orders_pipeline.steps.load.guards import DELETIONS
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.setup import is_set_up
from orders_pipeline.warehouse.tables import OVERRIDES


@dataclass(frozen=True)
class Failures:
    batch_id: str
    verdict: str | None
    reasons: str
    rows: list[Row]

    @property
    def blocking(self) -> list[Row]:
        return [row for row in self.rows if row["outcome"] == "error"]

    @property
    def money(self) -> dict[str, Decimal]:
        """The totals of the blocking orders, per currency."""
        sums: dict[str, Decimal] = {}
        for row in {row["order_id"]: row for row in self.blocking if row["currency"]}.values():
            sums[row["currency"]] = sums.get(row["currency"], Decimal(0)) + row["total"]
        return sums


@dataclass(frozen=True)
class Decision:
    failures: Failures
    by: str
    actions: Counter[str]  # how many failures were quarantined, kept and waived

    def __str__(self) -> str:
        counts = ", ".join(f"{count:,} {action}" for action, count in self.actions.items())
        return f"Overridden by {self.by}: {counts}."


def failures(context: Context, day: date) -> Failures | None:
    """Those of the day's newest batch in the warehouse."""
    with context.warehouse.reading() as db:
        return _failures(db, day) if is_set_up(context.warehouse, db) else None


def _failures(db: Session, day: date) -> Failures | None:
    batches = db.rows(
        "select * from {ops}.batches where batch_day = {day} order by _batch_id desc limit 1",
        day=day,
    )
    if not batches:
        return None
    batch_id, verdict = batches[0]["_batch_id"], batches[0]["verdict"]
    if not verdict:
        return Failures(batch_id, None, "", [])
    return Failures(batch_id, verdict, batches[0]["reasons"], with_amounts(db, [batch_id]))


def override(context: Context, day: date, reason: str, by: str, keep: bool) -> Decision:
    """The gate applies the decision when it next runs, for this batch and for later fetches."""
    if not (reason.strip() and by.strip()):
        raise UsageError("an override must say why, and who gives it")
    graph = context.graph
    keys = {graph.check_names[test.id] for test in graph.tests("quality") if test.guards_key}

    def decision(failure: Row) -> Row:
        if not failure["updated_at"] or failure["check_name"] in (DELETIONS, "quarantine_share"):
            return {"action": "waived", "updated_at": None}
        return {"action": "kept" if keep and failure["check_name"] not in keys else "quarantined"}

    with context.ready_warehouse.writing() as db:
        found = _failures(db, day)
        if not found or found.verdict != BLOCKED or not found.blocking:
            raise Problem(
                Cause.GATE, f"no failed check blocks {day}, so there is nothing to override"
            )
        given = {"_batch_id": found.batch_id, "reason": reason, "given_by": by}
        given_at = {"given_at": context.clock()}
        decided = [row | decision(row) | given | given_at for row in found.blocking]
        db.insert(OVERRIDES, decided)
    return Decision(found, by, Counter(row["action"] for row in decided))
