"""Type a chunk against the declared schema, in DuckDB. The one judge of what is usable."""

from collections.abc import Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from pathlib import Path
from uuid import uuid4

from orders_pipeline import rules, schema
from orders_pipeline.days import bounds
from orders_pipeline.lake.batches import is_history
from orders_pipeline.schema import Column
from orders_pipeline.settings import Settings
from orders_pipeline.sources.mapping import Mapper, every
from orders_pipeline.steps.stage.chunks import Chunk
from orders_pipeline.steps.stage.columns import fault, typed
from orders_pipeline.warehouse import Sql
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.duckdb import DuckDbSession

CLOCK_SKEW = timedelta(minutes=5)
WIDEST_EDGE = timedelta(days=2)  # by which any window errs on the wide side
OPTIONAL_AMOUNTS = [column.name for column in schema.ORDER if column.default]
IS_DATED = "coalesce(adjusted_at >= '1971-01-01', false)"  # some APIs send 0 for no time
OF_USABLE_ORDERS = """(select order_id, _batch_id, _ingested_at, {more} child.*
    from {children} as child join typed_orders as parent using (_record)
    where parent._reason is null)"""
QUARANTINE = """(select * replace (
        if(starts_with(_reason, 'order_date'), null, order_day) as order_day,
        if(starts_with(_reason, 'updated_at'), null, updated_at) as updated_at
    ), _reason as reason from typed_orders where _reason is not null)"""


@dataclass(frozen=True)
class Typed:
    files: dict[str, Path]  # by kind; one with no rows has no file
    rows: dict[str, int]
    without_id: int = 0
    has_sales: bool = False


@dataclass(frozen=True)
class Typist:
    settings: Settings
    mapper: Mapper
    folder: Path
    batch_id: str
    day: date | None = None  # with none, every order is kept
    seconds_ahead: float = 0

    def orders(self, db: DuckDbSession, chunk: Chunk) -> Typed:
        """Write the orders, what belongs to them, and the unusable records as Parquet."""
        for kind, table in chunk.items():
            db.register(f"given_{kind}", table)
        children = [kind for kind in chunk if kind != "orders" and chunk[kind].num_rows]
        for kind in children:
            db.temp(f"typed_{kind}", self._children(db, kind))
        db.temp("typed_orders", self._orders(db, children))
        ((unusable, without_id, sales),) = db.tuples(
            """select count(_reason), count(_reason) filter (order_id is null),
            count(*) filter (total > 0) from typed_orders"""
        )
        rows = {"orders": "typed_orders where _reason is null"}
        rows |= {kind: self._of_usable_orders(db, kind) for kind in children}
        rows |= {"quarantine": QUARANTINE} if unusable else {}
        return Typed(*self._write(db, rows), without_id, sales > 0)

    def products(self, db: DuckDbSession, chunk: Chunk) -> Typed:
        """The lines of one that cannot be read will show as unknown SKUs."""
        db.register("given_products", chunk["products"])
        rows = db.sql(
            """(select {typed}, {batch_id} as _batch_id, _record, _ingested_at
            from given_products as given where _unusable is null)
            where coalesce(product_id, variant_id, nullif(sku, '')) is not null""",
            typed=typed(schema.PRODUCT),
            batch_id=self.batch_id,
        )
        return Typed(*self._write(db, {"products": rows}))

    def _write(
        self, db: DuckDbSession, rows: dict[str, str]
    ) -> tuple[dict[str, Path], dict[str, int]]:
        files = {kind: self.folder / f"{kind}-{uuid4().hex}.parquet" for kind in rows}
        counts = {
            kind: db.value(
                "copy (select {columns} from {rows}) to {file} (format parquet)",
                columns=_as_declared(self.settings.source.staged_files[kind]),
                rows=Sql(rows[kind]),
                file=file,
            )
            for kind, file in files.items()
        }
        return {kind: file for kind, file in files.items() if counts[kind]}, counts

    def _children(self, db: DuckDbSession, kind: str) -> Sql:
        fields = next(e.fields for e in every(self.mapper.orders) if e.kind == kind)
        columns: Sequence[Column] = [field.column for field in fields]
        if kind == "order_lines":
            return db.sql(
                _statement("lines"), typed=typed(columns), fault=fault(fields, ["amount"])
            )
        if kind == "adjustments":
            kinds = schema.ADJUSTMENT_KINDS
            return db.sql(
                _statement("adjustments"), typed=typed(columns), fault=fault(fields), kinds=kinds
            )
        return db.sql(
            "select _record, {typed}, {fault} as _reason from given_adjustment_lines as given",
            typed=typed([schema.ADJUSTMENT_ID, *columns]),
            fault=fault(fields),
        )

    def _of_usable_orders(self, db: DuckDbSession, kind: str) -> Sql:
        rows = db.sql(
            OF_USABLE_ORDERS,
            children=Sql(f"typed_{kind}"),
            more=Sql("updated_at," if kind == "adjustments" else ""),
        )
        if kind != "adjustments":
            return rows
        return db.sql(
            """(select * replace ({at} as adjusted_at), not {is_dated} as is_estimated,
            {day} as adjustment_day from {rows})""",
            is_dated=Sql(IS_DATED),
            at=(at := Sql(f"if({IS_DATED}, adjusted_at, updated_at)")),
            day=db.local_day(at),
            rows=rows,
        )

    def _orders(self, db: DuckDbSession, children: list[str]) -> Sql:
        source, entity = self.mapper.settings, self.mapper.orders
        start, end = (
            bounds(self.day, self.settings.zone) if self.day else (datetime.min, datetime.max)
        )
        parts = {name: f"coalesce({name}, 0)" for name in rules.TOTAL_PARTS}
        sums = {"order_lines": "amount, null", "adjustments": "null, refunded"}
        nothing = """select 0 as _record, '' as _reason, cast(0 as decimal(18,4)) as amount,
            cast(0 as decimal(18,4)) as refunded where false"""
        every_child = (
            f"select _record, _reason, {sums.get(kind, 'null, null')} from typed_{kind}"
            for kind in children
        )
        return db.sql(
            _statement("orders"),
            children=Sql(" union all ".join((nothing, *every_child))),
            typed=typed([field.column for field in entity.fields], with_defaults=False),
            fault=fault(entity.fields, ["updated_at", "total"]),
            is_mapped=not entity.is_native,
            has_lines=source.has_lines,
            may_lack_lines=entity.is_native or is_history(self.batch_id),
            no_refunds=None if entity.is_native or "refunded" in source.fields else 0,
            sum_of_parts=Sql(rules.added_up(parts)),
            besides_subtotal=Sql(rules.added_up(parts | {"subtotal": "0"})),
            has_every_part=Sql(" and ".join(f"{n} is not null" for n in parts if n != "other")),
            zero_if_absent=Sql(", ".join(f"coalesce({n}, 0) as {n}" for n in OPTIONAL_AMOUNTS)),
            absent=Sql(", ".join(f"if({n} is null, '{n}', null)" for n in OPTIONAL_AMOUNTS)),
            batch_id=self.batch_id,
            order_day=db.local_day("order_date"),
            day=self.day,
            day_start=start if self.day else end,
            start=start,
            end=end,
            long_before=start - WIDEST_EDGE if self.day else start,
            skew=CLOCK_SKEW.seconds,
            ahead=round(self.seconds_ahead * 1e6),
        )


def _as_declared(columns: Sequence[Column]) -> Sql:
    """Redshift's COPY takes no wider type."""
    return Sql(
        ", ".join(f"cast({quote(c.name)} as {c.sql_type}) as {quote(c.name)}" for c in columns)
    )


def _statement(name: str) -> str:
    return (Path(__file__).with_name("sql") / f"{name}.sql").read_text()
