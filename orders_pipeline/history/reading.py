"""Read a history's rows, all as text. DuckDB does the reading; this only finds the header."""

import glob
from contextlib import closing
from dataclasses import dataclass, replace
from functools import reduce
from itertools import pairwise
from pathlib import Path

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import Lake
from orders_pipeline.schema import Column
from orders_pipeline.settings import Settings
from orders_pipeline.settings.history import OF_ORDERS, column_name
from orders_pipeline.sources.mapping.reading import NULL, TEXT, paths_of
from orders_pipeline.warehouse import Sql, Warehouse
from orders_pipeline.warehouse.base import CatalogColumn, quote
from orders_pipeline.warehouse.duckdb import DuckDbSession, memory_engine, scratch_engine

DELIMITERS = (",", ";", "\t", "|")
MOST_COLUMNS, ROWS_ABOVE_THE_HEADER = 500, 20
CSV = """read_csv({file}, delim = {delimiter}, columns = {columns}, encoding = {encoding},
    header = false, auto_detect = false, quote = '"', escape = '"', null_padding = true,
    parallel = false, hive_partitioning = 0)"""


@dataclass(frozen=True)
class Sheet:
    name: str
    headers: list[str]  # as written
    rows: pa.Table  # a column for each header, trimmed, with nulls for blanks
    # Its own, if it is CSV; otherwise its times may be in UTC as well as on the shop's clock.
    delimiter: str | None = None


def fault(message: str) -> Problem:
    return Problem(Cause.SETUP, f"history: {message}")


def files(pattern: str) -> list[Path]:
    path = Path(pattern).expanduser()
    found = [path] if path.is_file() else map(Path, glob.glob(str(path), recursive=True))  # noqa: PTH207
    if not (listed := sorted(file.resolve() for file in found if file.is_file())):
        raise fault(f"no file matches {path.absolute()} (source.history.path)")
    return listed


def file(settings: Settings, path: Path) -> list[Sheet]:
    with closing(memory_engine(settings)) as db:
        try:
            if path.suffix.lower() == ".parquet":
                return [_parquet(db, str(path), path)]
            return _csv(settings, db, path)
        except Problem as problem:
            if problem.cause == Cause.SETUP:
                raise
            hint = "save it as CSV in UTF-8, or set source.history.encoding"
            if "state machine" in str(problem):
                hint = "it has more than one kind of line end, or a quote that is not closed"
            raise fault(f"{path.name} cannot be read ({problem}); {hint}") from None


def table(settings: Settings, warehouse: Warehouse, lake: Lake, name: str) -> Sheet:
    schema, _, relation = name.partition(".")
    with warehouse.writing(lock=False) as db, scratch_engine(settings) as (scratch, folder):
        found = [c for c in warehouse.catalog(db, [schema]) if c.table == relation]
        if not found:
            raise fault(f"the warehouse has no table {name} that the pipeline may read")
        columns = [Column(column.name, "text", width=8192) for column in found]
        texts = ", ".join(
            f"cast({_castable(stored)} as {wanted.sql_type}) as {quote(wanted.name)}"
            for stored, wanted in zip(found, columns, strict=True)
        )
        query = Sql(f"select {texts} from {quote(schema, relation)}")
        warehouse.unload_parquet(db, query, columns, lake, folder / "rows.parquet")
        return _parquet(scratch, name, folder / "rows.parquet")


def _castable(column: CatalogColumn) -> str:
    """Redshift casts no boolean to text."""
    name = quote(column.name)
    as_words = f"case when {name} then 'true' when not {name} then 'false' end"
    return as_words if column.type == "boolean" else name


def _parquet(db: DuckDbSession, name: str, path: Path) -> Sheet:
    query = "select cast(columns(*) as varchar) from read_parquet({file}, hive_partitioning = 0)"
    rows = db.arrow(query, file=_literally(path))
    return Sheet(name, rows.column_names, _tidy(rows))


def _literally(path: Path) -> str:
    return glob.escape(str(path))  # DuckDB would take a name's brackets for a pattern


def _csv(settings: Settings, db: DuckDbSession, path: Path) -> list[Sheet]:
    history = settings.source.history
    assert history

    def read(delimiter: str, width: int, limit: str = "") -> pa.Table:
        columns = Sql({f"column{n}": "varchar" for n in range(width)})
        options = {"delimiter": delimiter, "columns": columns, "encoding": history.encoding}
        return _tidy(db.arrow(f"from {CSV} {limit}", file=_literally(path), **options))

    wanted = {
        name for place in history.rules(OF_ORDERS)["order_id"].places for name in paths_of(place)
    }
    refusals = []
    for delimiter in DELIMITERS:
        try:
            top = read(delimiter, MOST_COLUMNS, f"limit {ROWS_ABOVE_THE_HEADER + 1}")
        except Problem as problem:
            refusals.append(problem)
            continue
        for number, row in enumerate(top.to_pylist()):
            cells = [cell or "" for cell in row.values()]
            if wanted & set(map(column_name, cells)) and sum(map(bool, cells)) > 1:
                width = max(n for n, cell in enumerate(cells, start=1) if cell)
                rows = read(delimiter, min(2 * width + 20, MOST_COLUMNS))[number + 1 :]
                _refuse_longer_rows(path, rows, width)
                whole = Sheet(str(path), cells[:width], rows.select(range(width)), delimiter)
                return _split_at_headers(whole, wanted)
    if refusals:
        raise refusals[0]
    raise fault(
        f"none of the first {ROWS_ABOVE_THE_HEADER} rows of {path.name} is a header with the "
        f"column {' or '.join(sorted(wanted))}; name its own in source.history.fields.order_id"
    )


def _split_at_headers(sheet: Sheet, id_columns: set[str]) -> list[Sheet]:
    """Files that were joined end to end are read as those files."""
    spelt = [header for header in sheet.headers if column_name(header) in id_columns]
    spelt = pa.array([*spelt, *(f"\ufeff{header}" for header in spelt)])
    is_header = reduce(pc.or_, (pc.is_in(column, spelt) for column in sheet.rows.columns))
    starts = pc.indices_nonzero(is_header).to_pylist() if sheet.rows.num_rows else []
    ends = [*starts, sheet.rows.num_rows]
    parts = [replace(sheet, rows=sheet.rows[: ends[0]])]
    for number, (start, end) in enumerate(pairwise(ends), start=2):
        headers = [column[start].as_py() or "" for column in sheet.rows.columns]
        name, rows = f"{sheet.name} (part {number})", sheet.rows[start + 1 : end]
        parts.append(Sheet(name, headers, rows, sheet.delimiter))
    return parts


def _refuse_longer_rows(path: Path, rows: pa.Table, width: int) -> None:
    for column in rows.columns[width:]:
        if column.null_count < len(column):
            (row,) = rows.filter(column.is_valid())[:1].to_pylist()
            start = next(filter(None, row.values()))
            raise fault(
                f"a row of {path.name} that starts with {start[:40]} has more cells than the "
                "header; a value that holds the separator must be in quotes"
            )


def _tidy(rows: pa.Table) -> pa.Table:
    """Trimmed, and without empty rows. Most columns of a CSV file are only padding."""
    filled = {n: _trimmed(c) for n, c in enumerate(rows.columns) if c.null_count < len(c)}
    is_kept = pc.coalesce(pa.nulls(len(rows), TEXT), *filled.values()).is_valid()
    nulls = pa.nulls(pc.sum(is_kept, min_count=0).as_py(), TEXT)
    columns = [filled[n].filter(is_kept) if n in filled else nulls for n in range(rows.num_columns)]
    return pa.table(columns, names=rows.column_names)


def _trimmed(column: pa.ChunkedArray) -> pa.ChunkedArray:
    trimmed = pc.utf8_trim_whitespace(column)
    return pc.if_else(pc.equal(trimmed, ""), NULL, trimmed)
