"""Cast a chunk's text to the declared types in DuckDB, and quarantine what is unusable.

This is the only place that decides whether a record is usable.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field
from datetime import datetime, timedelta
from functools import partial
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.core import rules, schema
from orders_pipeline.core.addresses import address_id
from orders_pipeline.core.days import bounds
from orders_pipeline.core.schema import OPTIONAL_AMOUNTS, Column
from orders_pipeline.core.settings import Settings
from orders_pipeline.sources.mapping import Mapper, every
from orders_pipeline.sources.mapping.reading import for_each_distinct
from orders_pipeline.steps.stage.chunks import RECORD_BITS, Chunk, Scope
from orders_pipeline.steps.stage.columns import fault, typed
from orders_pipeline.storage.lake.batches import is_history
from orders_pipeline.storage.warehouse import Sql
from orders_pipeline.storage.warehouse.base import quote, stored_time
from orders_pipeline.storage.warehouse.duckdb import DuckDbSession

CLOCK_SKEW = timedelta(minutes=5)
WIDEST_EDGE = timedelta(days=2)  # the most by which a request's window is wider than its day
# Some APIs send the earliest or the latest possible time when they have none.
IS_DATED = f"""coalesce(
    adjusted_at between '1971-01-01' and _ingested_at + to_seconds({CLOCK_SKEW.seconds}), false)"""
NEVER = datetime(1900, 1, 1)  # the start and the end of the day, for a batch that has no day
BATCHES = pa.schema(
    {"_index": pa.int64(), "_batch_id": pa.string(), "_day": pa.date32(), "_ahead": pa.int64()}
    | dict.fromkeys(("_start", "_end", "_long_before"), pa.timestamp("us"))
)
IS_ITS_BATCH = Sql(f"_record >> {RECORD_BITS} = _index")
OF_USABLE_ORDERS = """(select order_id, _batch_id, _ingested_at, {more} child.*
    from {children} as child join typed_orders as parent using (_record)
    where parent._reason is null)"""
QUARANTINE = """(select * replace (
        if(starts_with(_reason, 'order_date'), null, order_day) as order_day,
        if(starts_with(_reason, 'updated_at'), null, updated_at) as updated_at
    ), _reason as reason from typed_orders where _reason is not null)"""


@dataclass
class Typed:
    """This is what the casting of one chunk gave for one batch."""

    tables: dict[str, pa.Table] = field(default_factory=dict)  # by kind; none is empty
    without_id: int = 0
    has_sales: bool = False


@dataclass(frozen=True)
class TypeCaster:
    """A type caster turns a chunk into the rows of staged files, and returns them by batch id."""

    settings: Settings
    mapper: Mapper
    secret: str = ""  # of the hash that stands for an address; with none, no order gets one

    def orders(self, db: DuckDbSession, chunk: Chunk) -> dict[str, Typed]:
        """Cast the orders and what belongs to them, and set the unusable records apart."""
        self._register(db, chunk)
        db.register("given_orders", self._with_address_ids(chunk.tables["orders"]))
        children = [kind for kind, table in chunk.tables.items() if kind != "orders" and len(table)]
        for kind in children:
            db.register(f"typed_{kind}", db.arrow(self._children(db, kind, chunk.tables[kind])))
        orders = db.arrow(
            "select {columns}, _reason from ({orders})",
            columns=self._as_declared("orders"),
            orders=self._orders(db, chunk, children),
        )
        db.register("typed_orders", orders)
        tables = {"orders": orders.filter(orders["_reason"].is_null()).drop_columns("_reason")}
        for kind in children:
            tables[kind] = self._select(db, kind, self._of_usable_orders(db, kind))
        if len(tables["orders"]) < len(orders):
            tables["quarantine"] = self._select(db, "quarantine", Sql(QUARANTINE))
        typed = _by_batch(chunk, tables)
        for batch_id, without_id, sales in db.tuples(
            """select _batch_id, count(_reason) filter (order_id is null),
            count(*) filter (total > 0) from typed_orders group by 1"""
        ):
            typed[batch_id].without_id, typed[batch_id].has_sales = without_id, sales > 0
        return typed

    def products(self, db: DuckDbSession, chunk: Chunk) -> dict[str, Typed]:
        """Cast the products.

        One that cannot be read is dropped, so the lines that name it will show as unknown SKUs.
        """
        self._register(db, chunk)
        rows = db.sql(
            """(select {typed}, _batch_id, _record, _ingested_at
            from given_products as given join batches on {is_its_batch} where _unusable is null)
            where coalesce(product_id, variant_id, nullif(sku, '')) is not null""",
            typed=typed(chunk.tables["products"], schema.PRODUCT),
            is_its_batch=IS_ITS_BATCH,
        )
        return _by_batch(chunk, {"products": self._select(db, "products", rows)})

    def _with_address_ids(self, orders: pa.Table) -> pa.Table:
        addresses = orders["_address"].combine_chunks()
        ids = for_each_distinct(addresses, partial(address_id, self.secret))
        return orders.append_column(schema.ADDRESS_ID.name, ids)

    def _register(self, db: DuckDbSession, chunk: Chunk) -> None:
        for kind, table in chunk.tables.items():
            db.register(f"given_{kind}", table)
        rows = [self._batch_row(index, scope) for index, scope in enumerate(chunk.scopes)]
        db.register("batches", pa.Table.from_pylist(rows, BATCHES))

    def _batch_row(self, index: int, scope: Scope) -> dict[str, object]:
        day = scope.day
        start, end = map(stored_time, bounds(day, self.settings.zone)) if day else (NEVER, NEVER)
        return {
            "_index": index,
            "_batch_id": scope.batch_id,
            "_day": day,
            "_start": start,
            "_end": end,
            "_long_before": start - WIDEST_EDGE,
            "_ahead": round(scope.seconds_ahead * 1e6),
        }

    def _select(self, db: DuckDbSession, kind: str, rows: Sql) -> pa.Table:
        return db.arrow("select {columns} from {rows}", columns=self._as_declared(kind), rows=rows)

    def _as_declared(self, kind: str) -> Sql:
        """Return a select list with exactly the declared types. Redshift's COPY needs those.

        Only an unusable order can have an amount that does not fit, and that amount is not stored.
        """
        columns = self.mapper.settings.staged_files[kind]
        casts = (f"try_cast({quote(c.name)} as {c.sql_type}) as {quote(c.name)}" for c in columns)
        return Sql(", ".join(casts))

    def _children(self, db: DuckDbSession, kind: str, given: pa.Table) -> Sql:
        fields = next(e.fields for e in every(self.mapper.orders) if e.kind == kind)
        columns: Sequence[Column] = [each.column for each in fields]
        if kind == "order_lines":
            return db.sql(
                _statement("lines"),
                typed=typed(given, columns),
                fault=fault(given, fields, ["amount"]),
            )
        if kind == "adjustments":
            kinds = schema.ADJUSTMENT_KINDS
            return db.sql(
                _statement("adjustments"),
                typed=typed(given, columns),
                fault=fault(given, fields),
                kinds=kinds,
            )
        return db.sql(
            "select _record, {typed}, {fault} as _reason from given_adjustment_lines as given",
            typed=typed(given, [schema.ADJUSTMENT_ID, *columns]),
            fault=fault(given, fields),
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

    def _orders(self, db: DuckDbSession, chunk: Chunk, children: list[str]) -> Sql:
        source, entity, given = self.mapper.settings, self.mapper.orders, chunk.tables["orders"]
        parts = {name: f"coalesce({name}, 0)" for name in rules.TOTAL_PARTS}
        sums = {"order_lines": "amount, null, line_discount", "adjustments": "null, refunded, null"}
        nothing = """select 0 as _record, '' as _reason, cast(0 as decimal(18,4)) as amount,
            cast(0 as decimal(18,4)) as refunded, cast(0 as decimal(18,4)) as discount
            where false"""
        every_child = (
            f"select _record, _reason, {sums.get(kind, 'null, null, null')} from typed_{kind}"
            for kind in children
        )
        return db.sql(
            _statement("orders"),
            children=Sql(" union all ".join((nothing, *every_child))),
            typed=typed(given, [each.column for each in entity.fields], with_defaults=False),
            fault=fault(given, entity.fields, ["updated_at", "total"]),
            is_mapped=not entity.is_native,
            has_lines=source.has_lines,
            derives_discount=source.derives_discount,
            may_lack_lines=entity.is_native or is_history(chunk.scopes[0].batch_id),
            no_refunds=None if entity.is_native or "refunded" in source.fields else 0,
            sum_of_parts=Sql(rules.added_up(parts)),
            besides_subtotal=Sql(rules.added_up(parts | {"subtotal": "0"})),
            has_every_part=Sql(" and ".join(f"{n} is not null" for n in parts if n != "other")),
            zero_if_absent=Sql(", ".join(f"coalesce({n}, 0) as {n}" for n in OPTIONAL_AMOUNTS)),
            absent=Sql(", ".join(map(_if_absent, OPTIONAL_AMOUNTS))),
            order_day=db.local_day("order_date"),
            is_its_batch=IS_ITS_BATCH,
            skew=CLOCK_SKEW.seconds,
        )


def _if_absent(amount: str) -> str:
    return f"if({amount} is null or contains(_partial, '{amount}'), '{amount}', null)"


def _by_batch(chunk: Chunk, tables: dict[str, pa.Table]) -> dict[str, Typed]:
    """Give each of a chunk's batches its own rows, with `_record` counted within the batch."""
    typed = {scope.batch_id: Typed() for scope in chunk.scopes}
    for kind, table in tables.items():
        position = table.column_names.index("_record")
        records = pc.bit_wise_and(table["_record"], 2**RECORD_BITS - 1)
        rows = table.set_column(position, "_record", records)
        if len(typed) > 1:
            rows = rows.sort_by("_batch_id")
        start = 0
        for each in rows["_batch_id"].value_counts().to_pylist():  # in the order of the rows
            typed[each["values"]].tables[kind] = rows.slice(start, each["counts"])
            start += each["counts"]
    return typed


def _statement(name: str) -> str:
    return (Path(__file__).with_name("sql") / f"{name}.sql").read_text()
