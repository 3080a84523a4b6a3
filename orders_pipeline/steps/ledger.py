"""The warehouse's ledger: `ops.batches` holds verdicts, and `ops.loads` what was published."""

from collections import defaultdict
from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from datetime import date, datetime

from orders_pipeline import rules
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake.base import Lost
from orders_pipeline.steps.outcome import Outcome, out_of_order
from orders_pipeline.warehouse import Session, totals
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.tables import TOUCHED_DAYS
from orders_pipeline.warehouse.totals import Totals

PASSED, BLOCKED = "passed", "blocked"
DELETIONS = "deletions"  # the load's own check
RECORDS_PER_TRANSACTION = 500_000
REFUSED = "refused, as the gate blocked it: "
BLOCKED_DAYS = """select batch_day, reasons from {ops}.batches where verdict = {blocked}
and _batch_id in (select max(_batch_id) from {ops}.batches group by batch_day)"""
CHANGED_SINCE = """select distinct order_day from {ops}.touched_days
where load_seq > (select load_seq from {ops}.progress where step = {step})
and order_day in (select batch_day from {ops}.loads)"""

# A history's batches whose day has since been loaded with another prefix. Their ids are void.
RENAMED_BATCHES = f"""select earlier._batch_id from {{loads}} as earlier
join {{loads}} as later on later.batch_day = earlier.batch_day
    and later._batch_id > earlier._batch_id
where {rules.from_history("earlier._batch_id")} and {rules.from_history("later._batch_id")}
    and later.id_prefix <> coalesce(earlier.id_prefix, '')"""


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


def blocked_problem(reasons: str, before: str = "") -> Problem:
    """From a stored verdict's reasons."""
    problem = Problem(Cause.GATE, before + reasons, resume_from="extract")
    problem.would_delete = reasons.startswith(f"{DELETIONS}: ")
    return problem


def published_days(db: Session) -> set[date]:
    return set(db.column("select distinct batch_day from {ops}.loads"))


def lost_days(db: Session) -> set[date]:
    """Damaged days that the lake could not rebuild, and that wait to be fetched again."""
    return set(db.column("select order_day from {ops}.days where is_lost"))


def lost_problem() -> Problem:
    return Lost("the day is damaged, and the lake no longer holds what it was built from")


def unresolved_days(db: Session) -> dict[date, int]:
    """How many of each published day's orders are in quarantine, neither mended nor overridden."""
    query = """select order_day, count(*) from {ops}.unresolved_orders
        where order_day in (select batch_day from {ops}.loads) group by 1"""
    return dict(db.tuples(query))


def next_sequence(db: Session) -> int:
    numbers = db.column(
        """select max(load_seq) from {ops}.touched_days
        union all select max(load_seq) from {ops}.loads
        union all select max(load_seq) from {ops}.progress"""
    )
    return int(max(number or 0 for number in numbers)) + 1


def touch(db: Session, days: Iterable[date], sequence: int, stamp: Row) -> None:
    """The report and the export then write these days again."""
    db.insert(TOUCHED_DAYS, [{"load_seq": sequence, "order_day": d, **stamp} for d in sorted(days)])


def amend(db: Session, days: Mapping[date, Totals], sequence: int) -> None:
    """New totals that no load has brought. They reach the lake with the last load's record."""
    totals.record(db, days, sequence)
    last = db.value("select max(_batch_id) from {ops}.loads")
    db.run("update {ops}.loads set load_seq = {n} where _batch_id = {id}", n=sequence, id=last)


def blocked_days(db: Session) -> dict[date, str]:
    """The days whose newest batch is blocked, with the reasons."""
    return dict(db.tuples(BLOCKED_DAYS, blocked=BLOCKED))


@dataclass(frozen=True)
class Standing:
    """How the days stand, from one query."""

    published: set[date]
    lost: set[date]
    blocked: dict[date, str]
    just_loaded: set[date]  # by this run, which looked for damage in them
    changed: set[date]  # since the step that asks, the report or the export, caught up
    has_history: bool  # some published batch came from one

    @classmethod
    def read(cls, db: Session, run_id: str, step: str = "") -> "Standing":
        found: dict[str, dict[date, str]] = defaultdict(dict)
        for state, day, reasons in db.tuples(
            f"""select cast('blocked' as varchar(16)), blocked.* from ({BLOCKED_DAYS}) as blocked
            union all select 'published', batch_day, '' from {{ops}}.loads
            union all select 'history', batch_day, '' from {{ops}}.loads
                where {rules.from_history()}
            union all select 'lost', order_day, '' from {{ops}}.days where is_lost
            union all select 'changed', order_day, '' from ({CHANGED_SINCE}) as changed
            union all
            select 'loaded', order_day, '' from {{ops}}.touched_days where _load_id = {{run}}""",
            blocked=BLOCKED,
            run=run_id,
            step=step,
        ):
            found[state][day] = reasons
        published, lost, loaded, changed = (
            set(found[state]) for state in ("published", "lost", "loaded", "changed")
        )
        return cls(published, lost, found["blocked"], loaded, changed, bool(found["history"]))

    def only_published(self, days: list[date], outcome: Outcome) -> list[date]:
        """Fails the others. So does a day that is published, but whose newest batch is blocked."""
        for day in days:
            if day in self.blocked:
                outcome.failed[day] = blocked_problem(self.blocked[day], REFUSED)
            elif day in self.lost:
                outcome.failed[day] = lost_problem()
            elif day not in self.published:
                outcome.failed[day] = out_of_order(f"{day} is not published", "extract")
        return [day for day in days if day not in outcome.failed]


def changed_since(db: Session, step: str) -> list[date]:
    """The published days that loads have touched since the report, or the export, caught up."""
    return sorted(db.column(CHANGED_SINCE, step=step))


def in_groups(sizes: dict[date, int], most: int = RECORDS_PER_TRANSACTION) -> Iterator[list[date]]:
    """Small days go together, which saves statements; a large day goes alone."""
    group: list[date] = []
    for day, size in sizes.items():
        if group and size + sum(sizes[other] for other in group) > most:
            yield group
            group = []
        group.append(day)
    if group:
        yield group
