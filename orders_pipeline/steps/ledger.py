"""Questions to the ledger: `ops.batches` holds verdicts, and `ops.loads` what was published."""

from collections.abc import Iterator
from datetime import date, datetime

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.steps.outcome import Outcome, out_of_order
from orders_pipeline.warehouse import Session

PASSED, BLOCKED = "passed", "blocked"
RECORDS_PER_TRANSACTION = 500_000


def store_verdict(db: Session, ids: list[str], reasons: str, now: datetime) -> None:
    """With no reasons, the batches pass."""
    db.run(
        """update {ops}.batches set verdict = {verdict}, reasons = {reasons}, judged_at = {now}
        where _batch_id in {ids}""",
        verdict=BLOCKED if reasons else PASSED,
        reasons=reasons,
        now=now,
        ids=ids,
    )


def published_days(db: Session) -> set[date]:
    return set(db.column("select distinct batch_day from {ops}.loads"))


def blocked_days(db: Session) -> dict[date, str]:
    """The days whose newest batch is blocked, with the reasons."""
    return dict(
        db.tuples(
            """select batch_day, reasons from {ops}.batches where verdict = {blocked}
            and _batch_id in (select max(_batch_id) from {ops}.batches group by batch_day)""",
            blocked=BLOCKED,
        )
    )


def only_published(db: Session, days: list[date], outcome: Outcome) -> list[date]:
    """Fails the others. So does a day that is published, but whose newest batch is blocked."""
    published, blocked = published_days(db), blocked_days(db)
    for day in days:
        if day in blocked:
            message = f"refused, as the gate blocked the day: {blocked[day]}"
            outcome.failed[day] = Problem(Cause.GATE, message, resume_from="extract")
        elif day not in published:
            outcome.failed[day] = out_of_order(f"{day} is not published", "extract")
    return [day for day in days if day not in outcome.failed]


def changed_since(db: Session, step: str) -> list[date]:
    """The published days that loads have touched since the report, or the export, caught up."""
    return db.column(
        """select distinct order_day from {ops}.touched_days
        where load_seq > (select load_seq from {ops}.progress where step = {step})
            and order_day in (select batch_day from {ops}.loads)
        order by order_day""",
        step=step,
    )


def in_groups(sizes: dict[date, int]) -> Iterator[list[date]]:
    """Small days share a transaction, which saves statements; a large day has its own."""
    group: list[date] = []
    for day, size in sizes.items():
        if group and size + sum(sizes[other] for other in group) > RECORDS_PER_TRANSACTION:
            yield group
            group = []
        group.append(day)
    if group:
        yield group
