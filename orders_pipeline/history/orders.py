"""Group a history's rows into one JSON record per order, and give each its day."""

from bisect import bisect_left
from collections.abc import Callable, Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass
from datetime import date
from functools import partial

import pyarrow as pa

from orders_pipeline.history import doubts, shopify_export, spellings
from orders_pipeline.history.reading import Sheet, fault
from orders_pipeline.settings import Settings
from orders_pipeline.settings.history import History, column_name
from orders_pipeline.sources.mapping import Mapper
from orders_pipeline.sources.mapping.reading import TEXT, Field, for_each_distinct, paths_of
from orders_pipeline.warehouse import Sql
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.duckdb import memory_engine

REQUIRED = ("order_date", "status", "currency")
MUST_AGREE = ("currency", "status", "updated_at")
IDS = ("order_id", "customer_id", "line_id", "product_id", "variant_id")
# DuckDB's groups, and Python's objects, take ten times the room of the rows.
ROWS_AT_ONCE, ORDERS_AT_ONCE = 200_000, 10_000
GROUPED = """select
    {of_order}, _file, _row, to_json(struct_pack({as_json}, lines := _lines)) as record
from (
    select
        {first_values}, _file, min(_row) as _row,
        list(struct_pack({of_line}) order by _row) filter ({is_a_line}) as _lines
    from history
    where hash({order_id}) % {shares} = {share}
    group by _file, {key}, case when {has_no_key} then _row end
)"""


@dataclass(frozen=True)
class Orders:
    records: pa.Table  # each with its `order_id`, in the order of `days`
    days: list[date]
    unread: list[str]  # columns

    def between(self, first: date, end: date) -> pa.Table:
        return self.records[bisect_left(self.days, first) : bisect_left(self.days, end)]


def orders_in(settings: Settings, mapper: Mapper, sheets: list[Sheet]) -> Orders:
    history = settings.source.history
    assert history
    fields = [*mapper.orders.fields, *mapper.orders.children[0].fields]
    rows = pa.concat_tables(
        [_named(history, mapper, fields, sheet) for sheet in sheets], promote_options="default"
    )
    if not rows.num_rows:
        raise fault(f"{sheets[0].name} has no rows")
    rows = _respelt(rows, fields, not any(sheet.delimiter for sheet in sheets))
    if not (history.timezone or settings.timezone == "UTC" or sheets[0].delimiter):
        doubts.refuse_times_without_a_zone(rows, _columns_of([mapper.fields["order_date"]]))
    if history.format == "shopify_export":
        rows = shopify_export.with_cancellations(rows)
    grouped = _grouped(settings, history, mapper, rows)
    refunded = _columns_of([mapper.fields["refunded"]])
    days: list[date] = []
    versions: list[doubts.Version] = []
    for some in grouped.drop_columns("record").to_batches(ORDERS_AT_ONCE):
        orders = some.to_pylist()
        days += _days(settings, mapper, orders)
        doubts.refuse_refunds_without_an_amount(mapper, orders, refunded)
        updated = mapper.fields["updated_at"].read(orders).texts.to_pylist()
        versions += zip(mapper.ids(orders), updated, strict=True)
    texts = grouped["record"]
    if history.format == "shopify_export":
        texts = pa.chunked_array(
            [map(shopify_export.net_of_tax, some.to_pylist()) for some in texts.chunks], texts.type
        )
    kept = sorted(doubts.without_copies(versions, texts, grouped["_file"]), key=days.__getitem__)
    records = pa.table({"order_id": [id_ for id_, _ in versions], "record": texts}).take(kept)
    unread = {h: None for s in sheets for h in s.headers if column_name(h) not in rows.column_names}
    return Orders(records, [days[place] for place in kept], list(filter(None, unread)))


def _days(settings: Settings, mapper: Mapper, orders: list[doubts.Order]) -> Iterator[date]:
    zone = settings.zone
    for order, (_, placed) in zip(orders, mapper.times(orders), strict=True):
        if not placed or not 1971 <= placed.year < 2100:
            columns = _columns_of([mapper.fields["order_date"]])
            raise doubts.no_date(order, mapper.ids([order])[0], columns)
        yield placed.astimezone(zone).date()


def _columns_of(fields: Iterable[Field]) -> list[str]:
    places = (place for field in fields for place in field.rule.places)
    return list(dict.fromkeys(name for place in places for name in paths_of(place)))


def _named(history: History, mapper: Mapper, fields: list[Field], sheet: Sheet) -> pa.Table:
    """The sheet's columns that are read, under their plain names."""
    names = list(map(column_name, sheet.headers))

    def has(key: str) -> bool:
        field = mapper.fields[key]
        return field.rule.default is not None or bool({*_columns_of([field])} & {*names})

    listed = f"Its columns are {', '.join(filter(None, sheet.headers))[:600]}"
    for field in (field for field in fields if not field.may_be_absent):
        if absent := [name for name in _columns_of([field]) if name not in names]:
            raise fault(f"{sheet.name} has no column {absent[0]}, for {field.key}. {listed}")
    if not {*_columns_of([mapper.fields["order_id"]])} & {*names}:  # no default can stand for it
        fix = "set source.history.fields.order_id to its column"
        raise fault(f"{sheet.name} has no column order_id; {fix}. {listed}")
    has_lines = has("lines.amount") or (has("lines.quantity") and has("lines.unit_price"))
    for key in (*REQUIRED, *([] if has_lines or has("subtotal") else ["total"])):
        if not has(key):
            fix = f"set source.history.fields.{key} to its column, or to {{default: …}}"
            raise fault(f"{sheet.name} has no column {key}; {fix}. {listed}")

    wanted = _columns_of(fields if has_lines else mapper.orders.fields)
    wanted += shopify_export.COLUMNS if history.format == "shopify_export" else []
    for name in (name for name in wanted if names.count(name) > 1):
        raise fault(f"{sheet.name} has two columns named {name}")
    columns = {name: sheet.rows.column(names.index(name)) for name in wanted if name in names}
    rows = pa.table({name: column.cast(TEXT) for name, column in columns.items()})
    return rows.append_column("_file", pa.repeat(sheet.name, rows.num_rows))


def _respelt(rows: pa.Table, fields: list[Field], dots_by_default: bool) -> pa.Table:
    """A rule that says how its column is written is left to the mapper."""
    columns = dict(zip(rows.column_names, rows.columns, strict=True))

    def rewrite(some: list[Field], decide: Callable[[list[str]], spellings.Rewrite]) -> None:
        names = [name for name in _columns_of(some) if name in columns]
        change = decide(
            [v for name in names for v in columns[name].unique().drop_null().to_pylist()]
        )
        for name in names:
            columns[name] = for_each_distinct(columns[name].combine_chunks(), change)

    amounts = [f for f in fields if f.column.kind == "decimal" and not f.has_separators]
    rewrite(amounts, lambda values: spellings.numbers(values, dots_by_default))
    times = [f for f in fields if f.column.kind == "timestamp" and not f.rule.format]
    rewrite(times, lambda values: spellings.dates(values, times[0].key if times else ""))
    for field in (field for field in fields if field.column.name in IDS):
        for name in columns.keys() & _columns_of([field]):
            columns[name] = spellings.ids(columns[name], field.column.name)
    return pa.table(columns)


def _grouped(settings: Settings, history: History, mapper: Mapper, rows: pa.Table) -> pa.Table:
    """An order's own values may be on each of its rows, or only on the first."""

    def present(fields: Iterable[Field]) -> list[str]:
        return [name for name in _columns_of(fields) if name in rows.column_names]

    of_order, of_line = present(mapper.orders.fields), present(mapper.orders.children[0].fields)
    has_lines = bool({*of_line} - {*of_order})
    amounts = present(f for f in mapper.orders.fields if f.column.kind == "decimal")
    compared_as = {  # an order's rows must agree on these
        **dict.fromkeys(amounts, "coalesce(try_cast({} as decimal(38, 10))::varchar, {})"),
        **dict.fromkeys(present(mapper.fields[key] for key in MUST_AGREE), "lower({})"),
        **dict.fromkeys(present([mapper.fields["order_date"]]), "left({}, 10)"),
    }
    key = ["name"] if history.format == "shopify_export" else present([mapper.fields["order_id"]])
    versions = [] if has_lines else present([mapper.fields["updated_at"]])

    def first_value(name: str) -> str:
        first = f"arg_min({quote(name)}, _row)"
        if name in compared_as:  # this text makes the order unusable
            value = compared_as[name].replace("{}", quote(name))
            both = f"'both ' || min({quote(name)}) || ' and ' || max({quote(name)})"
            first = f"if(min({value}) <> max({value}), {both} || ' on its rows', {first})"
        return f"{first} as {quote(name)}"

    def listed(names: Iterable[str], form: str = "{}", between: str = ", ") -> Sql:
        return Sql(between.join(form.replace("{}", quote(name)) for name in names))

    with closing(memory_engine(settings)) as db:
        db.register("history", rows.append_column("_row", pa.arange(0, rows.num_rows)))
        db.run("set arrow_large_buffer_size = true")  # the records may come to over 2 GB
        shares = rows.num_rows // ROWS_AT_ONCE + 1
        grouped = partial(
            db.arrow,
            GROUPED,
            of_order=listed(of_order),
            as_json=listed(of_order, "{} := {}"),
            first_values=Sql(", ".join(map(first_value, of_order))),
            of_line=listed(of_line or of_order, "{} := {}"),
            is_a_line=listed(of_line, "{} is not null", " or ") if has_lines else False,
            order_id=listed(key, "history.{}"),
            key=listed([*key, *versions], "history.{}"),
            has_no_key=listed(key, "history.{} is null", " and "),
            shares=shares,
        )
        return pa.concat_tables(grouped(share=share) for share in range(shares)).sort_by("_row")
