"""Which assets and checks each step of the chain produces."""

from collections.abc import Iterable
from dataclasses import dataclass
from datetime import datetime, timedelta

import dagster as dg

from orders_pipeline.alerts.runs import EXPORTS
from orders_pipeline.dbt.graph import REPORT, Graph, Node
from orders_pipeline.schema import Column
from orders_pipeline.settings import Settings
from orders_pipeline.steps.checks import CHECKS
from orders_pipeline.warehouse.tables import FETCH_HISTORY, Table, Tables

RAW_ORDERS = dg.AssetKey(["lake", "raw_orders"])
STAGED_ORDERS = dg.AssetKey(["lake", "staged_orders"])
GATE = dg.AssetKey(["ops", "quality_gate"])


@dataclass(frozen=True)
class Asset:
    step: str
    name: str  # what the step's outcome calls it
    spec: dg.AssetSpec


@dataclass(frozen=True)
class AssetCheck:
    step: str
    id: str
    spec: dg.AssetCheckSpec


def _schema(columns: Iterable[tuple[str, str, str]]) -> dict[str, dg.TableSchema]:
    listed = [dg.TableColumn(name, kind, description) for name, kind, description in columns]
    return {"dagster/column_schema": dg.TableSchema(listed)} if listed else {}


def _declared(columns: Iterable[Column]) -> dict[str, dg.TableSchema]:
    return _schema((column.name, column.sql_type, column.description) for column in columns)


class Catalogue:
    """Keys use the default schema names, so that history survives a change of settings."""

    def __init__(self, settings: Settings, graph: Graph) -> None:
        self._settings, self._graph, self._tables = settings, graph, Tables(settings)
        self._roles = {name: role for role, name in settings.schemas}
        self.partitions = dg.DailyPartitionsDefinition(
            start_date=str(settings.start_date), timezone=settings.timezone
        )
        deadline = datetime.combine(settings.start_date, settings.schedule.at) + settings.sla
        self._fresh = dg.FreshnessPolicy.cron(
            f"{deadline.minute} {deadline.hour} * * *",
            min(max(settings.sla, timedelta(minutes=1)), timedelta(hours=22)),
            settings.timezone,
        )
        self.assets = self._assets()
        self.checks = self._checks()

    def _key(self, node: Node) -> dg.AssetKey:
        return dg.AssetKey([self._roles.get(node.schema, node.schema), node.name])

    def _asset(
        self,
        step: str,
        key: dg.AssetKey,
        description: str,
        deps: Iterable[dg.AssetKey],
        kinds: set[str],
        metadata: dict[str, dg.TableSchema] | None = None,
        name: str = "",
    ) -> Asset:
        spec = dg.AssetSpec(
            key,
            description=description,
            deps=deps,
            group_name="orders",
            owners=self._settings.owners,
            kinds=kinds,
            metadata=metadata,
            partitions_def=self.partitions,
            freshness_policy=self._fresh if step in ("load", "report", "export") else None,
            skippable=True,
        )
        return Asset(step, name or key.path[-1], spec)

    def _table(self, step: str, table: Table, *deps: dg.AssetKey) -> Asset:
        key, kinds = dg.AssetKey([table.role, table.name]), {str(self._settings.engine)}
        return self._asset(step, key, table.description, deps, kinds, _declared(table.columns))

    def _model(self, node: Node) -> Asset:
        parents = [
            p for p in self._graph.parents(node) if not p.id.startswith("source.orders.ops.")
        ]
        like = "order_lines" if "lines" in node.name else "orders"
        passes_through = node.name.startswith(("stg_order", "int_order")) and not node.columns
        columns = (
            _declared(self._tables.staged[like].columns)
            if passes_through
            else _schema(node.columns)
        )
        return self._asset(
            self._graph.step_of(node),
            self._key(node),
            f"{node.description}\n\n```sql\n{node.sql}\n```".strip(),
            {self._key(parent) for parent in parents},
            {"dbt", self._settings.engine},
            columns,
            node.id,
        )

    def _assets(self) -> list[Asset]:
        tables, lake = self._tables, {"s3" if self._settings.lake_is_s3 else "file"}
        raw = [
            self._table("transform", t, STAGED_ORDERS)
            for t in tables.staged.values()
            if t.role == "raw"
        ]
        models = [self._model(node) for node in self._graph.models()]
        gated = [asset.spec.key for asset in (*raw, *models) if asset.step == "transform"]
        feeds = {
            dep.asset_key
            for asset in models
            if asset.step == "transform"
            for dep in asset.spec.deps
        }
        marts = [self._table("load", table, GATE) for table in tables.marts]
        exported = [
            a.spec.key for a in (*marts, *models) if a.name.startswith("fct_") or a.name == REPORT
        ]
        return [
            self._asset(
                "extract",
                RAW_ORDERS,
                "The source's replies as sent, for every order changed or placed on the day.",
                [],
                lake | {"json"},
            ),
            self._asset(
                "stage",
                STAGED_ORDERS,
                "Those replies typed by the declared schema, and unusable records with reasons.",
                [RAW_ORDERS],
                lake | {"parquet"},
                _declared(tables.staged["orders"].columns[:-2]),
            ),
            *raw,
            *models,
            self._asset(
                "quality",
                GATE,
                "The verdict of all checks. If a day is red, run `orders failures --date DAY`.",
                [key for key in gated if key not in feeds],
                {"dbt", "python"},
            ),
            *marts,
            self._asset(
                "export",
                EXPORTS,
                "One Parquet file of orders and one of lines per day, with no names or emails.",
                exported,
                lake | {"parquet"},
                _declared(c for c in tables.orders.columns if c not in FETCH_HISTORY),
            ),
        ]

    def _checks(self) -> list[AssetCheck]:
        def check(step: str, id_: str, name: str, key: dg.AssetKey, description: str) -> AssetCheck:
            if step == "quality":  # the UI would call it non-blocking
                description += " At severity error, a failure blocks its day at the quality gate."
            spec = dg.AssetCheckSpec(
                name, asset=key, description=description, partitions_def=self.partitions
            )
            return AssetCheck(step, id_, spec)

        ours = {asset.spec.key for asset in self.assets}
        counted = "Each listing held as many distinct orders as the source counted."
        checks = [check("extract", "", "source_count", RAW_ORDERS, counted)]
        checks += [check("quality", "", own.name, GATE, own.description) for own in CHECKS]
        for test in self._graph.tests():
            subjects = sorted(
                self._graph.parents(test), key=lambda p: (p.id != test.attached_to, p.id)
            )
            key = next((key for key in map(self._key, subjects) if key in ours), GATE)
            checks.append(
                check(self._graph.step_of(test), test.id, test.name, key, test.description)
            )
        return checks
