"""Group a history's rows into one JSON record per order, and give each its day."""

import re
from bisect import bisect_left
from collections.abc import Callable, Iterable
from contextlib import closing
from dataclasses import dataclass
from datetime import date, datetime
from functools import partial

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.history import spellings
from orders_pipeline.history.reading import Sheet, fault
from orders_pipeline.settings import Settings
from orders_pipeline.settings.history import History, column_name
from orders_pipeline.sources.mapping import Mapper
from orders_pipeline.sources.mapping.reading import TEXT, Field, for_each_distinct, paths_of
from orders_pipeline.warehouse import Sql
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.duckdb import memory_engine

REQUIRED = ("order_id", "order_date", "status", "currency")
IDS = ("order_id", "customer_id", "line_id", "product_id", "variant_id")
GROUPED = """select {of_order}, _file, to_json(struct_pack({as_json}, lines := _lines)) as record
from (
    select
        {first_values}, _file, min(_row) as _row,
        list(struct_pack({of_line}) order by _row) filter ({is_a_line}) as _lines
    from history
    group by _file, {key}, case when {has_no_key} then _row end
) order by _row"""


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
    rows = _respelt(rows, fields, all(sheet.delimiter in (",", None) for sheet in sheets))
    if not (history.timezone or settings.timezone == "UTC" or sheets[0].delimiter):
        _refuse_times_without_a_zone(rows, mapper.fields["order_date"])
    grouped = _grouped(settings, history, mapper, rows)
    days = _days(settings, mapper, grouped)
    order = sorted(range(len(days)), key=days.__getitem__)
    identities = grouped.drop_columns(["record"]).to_pylist()
    records = pa.table({"order_id": mapper.ids(identities), "record": grouped["record"]})
    unread = {h: None for s in sheets for h in s.headers if column_name(h) not in rows.column_names}
    return Orders(records.take(order), sorted(days), list(filter(None, unread)))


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
    has_lines = has("lines.amount") or (has("lines.quantity") and has("lines.unit_price"))
    for key in (*REQUIRED, *([] if has_lines or has("subtotal") else ["total"])):
        if not has(key):
            fix = f"set source.history.fields.{key} to its column, or to {{default: …}}"
            raise fault(f"{sheet.name} has no column {key}; {fix}. {listed}")

    wanted = _columns_of(fields if has_lines else mapper.orders.fields)
    wanted += ["name", "cancelled_at"] if history.format == "shopify_export" else []
    for name in (name for name in wanted if names.count(name) > 1):
        raise fault(f"{sheet.name} has two columns named {name}")
    columns = {name: sheet.rows.column(names.index(name)) for name in wanted if name in names}
    rows = pa.table({name: column.cast(TEXT) for name, column in columns.items()})
    rows = rows.append_column("_file", pa.repeat(sheet.name, rows.num_rows))
    # Files that were joined end to end repeat their header.
    id_column = next(name for name in _columns_of([mapper.fields["order_id"]]) if name in names)
    header = sheet.headers[names.index(id_column)]
    return rows.filter(pc.not_equal(rows[id_column], header).fill_null(True))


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
        rewrite([field], partial(spellings.ids, field=field.column.name))
    if "cancelled_at" in columns and "financial_status" in columns:
        status = pc.if_else(
            columns["cancelled_at"].is_valid(), "cancelled", columns["financial_status"]
        )
        columns["financial_status"] = status
    return pa.table(columns)


def _refuse_times_without_a_zone(rows: pa.Table, placed: Field) -> None:
    for name in (name for name in _columns_of([placed]) if name in rows.column_names):
        texts = rows[name].drop_null()[:1].to_pylist()
        if any(re.fullmatch(r"[\d-]{10}T[\d:.]+", text) for text in texts):
            raise fault(
                f"its times have no zone, as in {texts[0]}; set source.history.timezone to UTC, "
                "or to the zone that they are in"
            )


def _grouped(settings: Settings, history: History, mapper: Mapper, rows: pa.Table) -> pa.Table:
    """An order's own values may be on each of its rows, or only on the first."""

    def present(fields: Iterable[Field]) -> list[str]:
        return [name for name in _columns_of(fields) if name in rows.column_names]

    of_order, of_line = present(mapper.orders.fields), present(mapper.orders.children[0].fields)
    has_lines = bool({*of_line} - {*of_order})
    must_agree = present(
        f for f in mapper.orders.fields if f.column.kind == "decimal" or f.key == "currency"
    )
    key = ["name"] if history.format == "shopify_export" else present([mapper.fields["order_id"]])
    versions = [] if has_lines else present([mapper.fields["updated_at"]])

    def first_value(name: str) -> str:
        first = f"arg_min({quote(name)}, _row)"
        if name in must_agree:  # this text quarantines the order
            differ = (
                f"'both ' || min({quote(name)}) || ' and ' || max({quote(name)}) || ' on its rows'"
            )
            first = f"if(min({quote(name)}) <> max({quote(name)}), {differ}, {first})"
        return f"{first} as {quote(name)}"

    def listed(names: Iterable[str], form: str = "{}", between: str = ", ") -> Sql:
        return Sql(between.join(form.replace("{}", quote(name)) for name in names))

    with closing(memory_engine(settings)) as db:
        db.register("history", rows.append_column("_row", pa.arange(0, rows.num_rows)))
        return db.arrow(
            GROUPED,
            of_order=listed(of_order),
            as_json=listed(of_order, "{} := {}"),
            first_values=Sql(", ".join(map(first_value, of_order))),
            of_line=listed(of_line or of_order, "{} := {}"),
            is_a_line=listed(of_line, "{} is not null", " or ") if has_lines else False,
            key=listed([*key, *versions], "history.{}"),
            has_no_key=listed(key, "history.{} is null", " and "),
        )


def _days(settings: Settings, mapper: Mapper, grouped: pa.Table) -> list[date]:
    """A row with no readable date belongs to no day, so no check would ever miss it."""
    orders = grouped.drop_columns(["record"]).to_pylist()
    placed: list[datetime] = []
    for order, (_, moment) in zip(orders, mapper.times(orders), strict=True):
        if not moment or not 1971 <= moment.year < 2100:
            (order_id,) = mapper.ids([order])
            given = " ".join(order.get(n) or "" for n in _columns_of([mapper.fields["order_date"]]))
            raise fault(
                f"{order['_file']} has a row ({(order_id or 'with no id')[:40]}) whose date "
                f"'{given[:40]}' cannot be read; take out rows of sums or notes, or give "
                "source.history.fields.order_date a `format`"
            )
        placed.append(moment)
    return [moment.astimezone(settings.zone).date() for moment in placed]
