"""What every step is given."""

from collections.abc import Callable, Sequence
from contextlib import AbstractContextManager
from dataclasses import dataclass, field
from datetime import date
from functools import cached_property
from typing import Any

from orders_pipeline.days import Clock, utc_now
from orders_pipeline.dbt.graph import Graph, Node
from orders_pipeline.dbt.project import Project
from orders_pipeline.dbt.results import Result
from orders_pipeline.lake import Lake, batches, open_lake
from orders_pipeline.settings import Settings
from orders_pipeline.sources import Source, connected_source
from orders_pipeline.step_names import STEPS
from orders_pipeline.steps.outcome import out_of_order
from orders_pipeline.warehouse import Warehouse, open_warehouse
from orders_pipeline.warehouse.setup import prepare
from orders_pipeline.warehouse.tables import Tables


@dataclass
class Context:
    """The services are opened from the settings when first used, unless an op has set them."""

    settings: Settings
    run_id: str = ""
    clock: Clock = utc_now
    say: Callable[[str], None] = lambda _: None
    batch_ids: dict[date, str] = field(default_factory=dict)
    repair: bool = False

    @cached_property
    def connect(self) -> Callable[[], AbstractContextManager[Source]]:
        return lambda: connected_source(self.settings)

    @cached_property
    def lake(self) -> Lake:
        return open_lake(self.settings)

    @cached_property
    def warehouse(self) -> Warehouse:
        return open_warehouse(self.settings, self.say)

    @cached_property
    def tables(self) -> Tables:
        return Tables(self.settings)

    @cached_property
    def dbt(self) -> Project:
        return Project(self.settings)

    @property
    def graph(self) -> Graph:
        return self.dbt.graph

    @property
    def ready_warehouse(self) -> Warehouse:
        """The warehouse, with its tables created and migrated."""
        if not self.warehouse.is_prepared:
            ours = [*self.graph.models("transform"), *self.graph.models("report")]
            prepare(self.warehouse, [(node.schema, node.alias) for node in ours])
            self.warehouse.is_prepared = True
        return self.warehouse

    def build(self, nodes: Sequence[Node], **variables: Any) -> list[Result]:
        """Run these dbt models or tests. The caller holds the write lock."""
        return self.dbt.build(self.warehouse, nodes, load_id=self.run_id, **variables)

    def own_tables(self) -> set[str]:
        """Those that each run loads or builds, as schema.table."""
        marts = {f"{self.settings.schemas.marts}.{table.name}" for table in self.tables.marts}
        models = [n for step in STEPS for n in self.graph.models(step)]
        return marts | {f"{node.schema}.{node.alias}" for node in models}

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
