"""Type shaped records against the declared schema, in DuckDB. The one judge of what is usable."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import date, datetime, timedelta
from itertools import repeat
from pathlib import Path
from typing import Any

import msgspec

from orders_pipeline import schema
from orders_pipeline.days import bounds
from orders_pipeline.schema import Column
from orders_pipeline.settings import Settings
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import names, quote

CLOCK_SKEW = timedelta(minutes=5)
# DuckDB's casts alone would round a fifth decimal place, read 1_0 as 10 and guess a zone.
FORMS = {
    "decimal": (r"[+-]?(\d+(\.\d{0,4}0*)?|\.\d{1,4}0*)", "a number with up to 4 decimal places"),
    "integer": (r"[+-]?\d+(\.0*)?", "a whole number"),
    "timestamp": (
        r"(19|20)\d\d-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d(:?\d\d)?)",
        "a time with its offset",
    ),
    "date": (r"\d{4}-\d\d-\d\d", "a date"),
    "boolean": ("(?i)true|false|0|1", "true or false"),
}


class _Line(msgspec.Struct, gc=False):
    """One line of the NDJSON files that this module reads."""

    record: Any
    number: int
    fetched_us: int
    by_id: bool


@dataclass(frozen=True)
class Counts:
    rows: dict[str, int]  # per kind of staged file
    without_id: int = 0


def _text(column: Column, holder: str) -> str:
    return f"{holder}.{quote(column.name)}"


def _typed(column: Column, holder: str) -> str:
    text = _text(column, holder)
    if column.name == "status":
        spellings = " ".join(f"when '{a}' then '{b}'" for a, b in schema.SPELLINGS.items())
        text = f"case lower(trim({text})) {spellings} else lower(trim({text})) end"
    if column.kind == "text":
        return _fitted(column, text)
    if column.kind == "timestamp":
        return f"make_timestamp(epoch_us(try_cast(upper({text}) as timestamptz)))"
    cast = f"try_cast({text} as {column.sql_type})"
    return f"coalesce({cast}, {column.default})" if column.default else cast


def _fitted(column: Column, text: str) -> str:
    if column.required or column.name in schema.REFERENCES:
        blank = f"nullif({text}, '')" if column.required or column.name.endswith("_id") else text
        return f"if(strlen({text}) <= {column.width}, {blank}, null)"
    # Widths are in bytes. Each character cut is a byte at least, and one kept is four at most.
    width = column.width
    kept = f"greatest({width // 4}, {2 * width} - strlen(left({text}, {width})))"
    return f"if(strlen({text}) <= {width}, {text}, left({text}, {kept}))"


def _select(columns: Sequence[Column], holder: str) -> Sql:
    return Sql(", ".join(f"{_typed(c, holder)} as {quote(c.name)}" for c in columns))


def _faults(columns: Sequence[Column], holder: str, prefix: str = "") -> Sql:
    """CASE branches that give the first reason why a record cannot be stored."""
    branches = []
    for column in columns:
        text, name = _text(column, holder), prefix + column.name
        if column.required:
            branches.append(f"when coalesce({text}, '') = '' then '{name} is missing'")
        if column.kind == "text":
            too_long = (
                f"'{name} is ' || strlen({text}) || ' bytes long; the limit is {column.width}'"
            )
            if column.required:
                branches.append(f"when strlen({text}) > {column.width} then {too_long}")
            continue
        form, expected = FORMS[column.kind]
        cast = f"try_cast(upper({text}) as timestamptz)"
        cast = cast if column.kind == "timestamp" else f"try_cast({text} as {column.sql_type})"
        branches.append(
            f"when {text} is not null "
            f"and ({cast} is null or not regexp_full_match({text}, '{form}')) "
            f"then '{name} is not {expected}: ' || left({text}, 40)"
        )
    return Sql(" ".join(branches))


def _struct(columns: Sequence[Column], *more: str) -> str:
    return f"struct({', '.join([*(f'{quote(c.name)} varchar' for c in columns), *more])})"


def _reading(db: Session, file: Path, record: str, batch_id: str) -> Sql:
    return db.sql(
        """(select record, {batch_id} as _batch_id, number as _record,
            make_timestamp(fetched_us) as _ingested_at, by_id as _by_id
        from read_json({file}, format = 'newline_delimited', columns = {columns},
            maximum_object_size = {size}, hive_partitioning = 0))""",
        file=file,
        columns=Sql(
            {"number": "bigint", "fetched_us": "bigint", "by_id": "boolean", "record": record}
        ),
        size=file.stat().st_size + 1024,
        batch_id=batch_id,
    )


def _write(db: Session, rows: str, columns: Sequence[Column], target: Path) -> int:
    copy = "copy (select {columns} from {rows}) to {target} (format parquet)"
    return int(db.value(copy, columns=names(columns), rows=Sql(rows), target=target))


def write_records(
    file: Path,
    records: list[Any],
    numbers: Iterator[int],
    fetched_at: datetime,
    by_id: bool = False,
) -> int:
    """Append one page's records to a file for typing, and return the bytes written."""
    lines = map(_Line, records, numbers, repeat(round(fetched_at.timestamp() * 1e6)), repeat(by_id))
    with file.open("ab") as stream:
        return stream.write(msgspec.json.Encoder().encode_lines(lines))


def target_of(file: Path, kind: str) -> Path:
    return file.with_name(f"{kind}-{file.stem}.parquet")


def type_orders(
    db: Session,
    settings: Settings,
    file: Path,
    batch_id: str,
    day: date | None,
    seconds_ahead: float = 0,
) -> Counts:
    """Write the orders, their lines and the unusable records as Parquet, beside the file."""
    order = settings.source.order_columns
    nested = (f"customer {_struct(schema.CUSTOMER)}", f"lines {_struct(schema.LINE)}[]")
    start, end = bounds(day, settings.zone) if day else (datetime.min, datetime.max)
    db.run(
        """create or replace temp table typed as
        select * exclude (_fault),
            if(order_date >= {day_start} and order_date < {end}, {day},
                cast(timezone({zone}, timezone('UTC', order_date)) as date)) as order_day,
            coalesce(_fault, case when updated_at > _fetched_at + to_seconds({skew})
                then 'updated_at is in the future: ' || updated_at end) as _reason
        from (
            select {order}, {customer}, record.lines, {origin}, _by_id,
                _ingested_at - to_microseconds({ahead}) as _fetched_at,
                concat_ws(',', {absent}) as _absent, try_cast(record._gap as decimal(18,4)) as _gap,
                case when record._unusable is not null then record._unusable
                    {order_faults} end as _fault
            from {records})
        -- A window with inclusive edges brings the neighbouring days' boundary orders.
        where _reason is not null or _by_id or updated_at > _fetched_at - to_seconds({skew})
            or (updated_at >= {start} and updated_at < {end})
            or (order_date >= {start} and order_date < {end});

        create or replace temp table typed_lines as
        select order_id, {line}, {origin}, case {line_faults} end as _reason
        from (select order_id, {origin}, unnest(lines) as line from typed where _reason is null);

        create or replace temp table unusable as
        select order_id, _first as reason, {origin}, currency,
            if(starts_with(_first, 'order_date'), null, order_day) as order_day,
            if(starts_with(_first, 'updated_at'), null, updated_at) as updated_at
        from (
            select _record, min(_reason) as _first
            from (select _record, _reason from typed
                union all select _record, _reason from typed_lines)
            where _reason is not null group by _record)
        join typed using (_record)""",
        records=_reading(
            db, file, _struct(order, *nested, "_unusable varchar", "_gap varchar"), batch_id
        ),
        order=_select(order, "record"),
        customer=_select(schema.CUSTOMER, "record.customer"),
        line=_select(schema.LINE, "line"),
        order_faults=_faults(order, "record"),
        line_faults=_faults(schema.LINE, "line", "lines."),
        origin=names(schema.ORIGIN),
        zone=settings.timezone,
        skew=CLOCK_SKEW.seconds,
        ahead=round(seconds_ahead * 1e6),
        absent=Sql(
            ", ".join(
                f"if({_text(c, 'record')} is null, '{c.name}', null)"
                for c in schema.ORDER
                if c.default
            )
        ),
        day=day,
        day_start=start if day else end,
        start=start,
        end=end,
    )
    ((unusable, with_id),) = db.tuples("select count(*), count(order_id) from unusable")
    usable = " anti join unusable using (_record)" if unusable else ""
    tables = {"orders": f"typed{usable}", "order_lines": f"typed_lines{usable}"}
    tables |= {"quarantine": "unusable"} if unusable else {}
    columns = schema.staged_files(order)
    rows = {kind: _write(db, t, columns[kind], target_of(file, kind)) for kind, t in tables.items()}
    return Counts(rows, unusable - with_id)


def type_products(db: Session, file: Path, batch_id: str) -> Counts:
    products = db.sql(
        "(select {product}, {origin} from {records} where case {faults} end is null)",
        product=_select(schema.PRODUCT, "record"),
        origin=names(schema.ORIGIN),
        records=_reading(db, file, _struct(schema.PRODUCT), batch_id),
        faults=_faults(schema.PRODUCT, "record"),
    )
    columns = schema.staged_files(())["products"]
    return Counts({"products": _write(db, products, columns, target_of(file, "products"))})
