"""What every step is given, and what it gives back."""

from collections.abc import Callable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any, TypeVar

from orders_pipeline.days import Clock, utc_now
from orders_pipeline.dbt.graph import Graph
from orders_pipeline.dbt.project import DbtProject
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import Lake, batches, open_lake
from orders_pipeline.settings import Settings
from orders_pipeline.warehouse import Warehouse, open_warehouse
from orders_pipeline.warehouse.setup import prepare
from orders_pipeline.warehouse.tables import Tables

T = TypeVar("T")
RECORDS_PER_TRANSACTION = 500_000


@dataclass
class Context:
    settings: Settings
    run_id: str = ""
    clock: Clock = utc_now
    say: Callable[[str], None] = lambda _: None
    batch_ids: dict[date, str] = field(default_factory=dict)

    @cached_property
    def lake(self) -> Lake:
        return open_lake(self.settings)

    @cached_property
    def warehouse(self) -> Warehouse:
        return open_warehouse(self.settings, lambda message: self.say(message))

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.settings)

    @cached_property
    def dbt(self) -> DbtProject:
        return DbtProject(self.warehouse)

    @cached_property
    def graph(self) -> Graph:
        return self.dbt.graph()

    @cached_property
    def ready_warehouse(self) -> Warehouse:
        """The warehouse, with its tables created and migrated."""
        ours = [node for step in ("transform", "report") for node in self.graph.models(step)]
        prepare(self.warehouse, [(node.schema, node.alias) for node in ours])
        return self.warehouse

    def own_tables(self) -> set[str]:
        """Those that each run loads or builds, as schema.table."""
        marts = self.settings.schemas.marts
        own = {f"{marts}.sales_report", *(f"{marts}.{table.name}" for table in self.tables.marts)}
        with suppress(Problem):  # a project that does not parse has its own incident
            own |= {f"{node.schema}.{node.alias}" for node in self.graph.models()}
        return own

    def stamp(self) -> dict[str, Any]:
        return {"_load_id": self.run_id, "_load_ts": self.clock()}

    def batch_id(self, day: date) -> str:
        """The batch that this run fetched, else the day's newest. A run then keeps to it."""
        if day not in self.batch_ids:
            newest = batches.newest(self.lake, day)
            if not newest:
                raise out_of_order(f"the lake holds no batch of {day}", "extract")
            self.batch_ids[day] = newest
        return self.batch_ids[day]


class Blocked(Problem):
    """A problem that re-running the failed step alone cannot mend."""

    def __init__(self, cause: Cause, message: str, resume_from: str) -> None:
        super().__init__(cause, message)
        self.resume_from = resume_from


def out_of_order(message: str, step: str) -> Blocked:
    return Blocked(Cause.UNKNOWN, f"{message}; run it from the {step} step", step)


@dataclass(frozen=True)
class CheckResult:
    name: str
    day: date
    passed: bool
    severity: str
    summary: str = ""
    metadata: dict[str, Any] = field(default_factory=dict)


@dataclass
class Outcome:
    """`done` holds, per day, the metadata of each thing that the step left."""

    done: dict[date, dict[str, dict[str, Any]]] = field(default_factory=dict)
    failed: dict[date, Problem] = field(default_factory=dict)
    checks: list[CheckResult] = field(default_factory=list)

    @property
    def succeeded(self) -> set[date]:
        """A day can leave some things and still fail."""
        return self.done.keys() - self.failed.keys()

    def each(
        self, days: Iterable[date], work: Callable[[date], T], threads: int = 1
    ) -> dict[date, T]:
        """Do the work for every day. One day's failure is noted, and stops no other."""
        pool = ThreadPoolExecutor(threads)
        results = {}
        try:
            for day, future in [(day, pool.submit(work, day)) for day in days]:
                try:
                    results[day] = future.result()
                except Problem as problem:
                    self.failed[day] = problem
        finally:
            pool.shutdown(wait=False, cancel_futures=True)
        return results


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
