"""Build the SQL that casts a column of text, and the SQL that says why a value cannot be cast."""

from collections.abc import Collection, Sequence

import pyarrow as pa

from orders_pipeline.core import schema
from orders_pipeline.core.schema import Column
from orders_pipeline.sources.mapping.reading import Field
from orders_pipeline.storage.warehouse import Sql
from orders_pipeline.storage.warehouse.base import quote

# DuckDB's casts alone would read 1_0 as 10, and guess a zone.
PATTERNS = {
    "decimal": (schema.NUMBER, "a number of up to 14 digits"),
    "integer": (r"[+-]?\d+(\.0*)?", "a whole number"),
    "timestamp": (schema.TIME, "a time with its offset"),
    "date": (r"\d{4}-\d\d-\d\d", "a date"),
    "boolean": ("(?i)true|false|0|1", "true or false"),
}
PLAIN_AMOUNT = r"-?\d{1,14}(\.\d{1,4})?"  # it always fits, so it needs no trial cast


def _given(column: Column) -> str:
    return f"given.{quote(column.name)}"


def _cast(column: Column) -> str:
    if column.kind == "timestamp":
        return f"make_timestamp(epoch_us(try_cast(upper({_given(column)}) as timestamptz)))"
    return f"try_cast({_given(column)} as {column.sql_type})"


def _fitted(column: Column) -> str:
    """Return SQL that cuts text to its column's width and drops NULs, which warehouses refuse.

    A key is never changed, since that could merge two. If it does not fit, it becomes null.
    """
    text, width = _given(column), column.width
    if column.required or column.name in schema.REFERENCES:
        text = f"upper({text})" if column.name == "currency" else text
        blank = f"nullif({text}, '')" if column.required or column.name.endswith("_id") else text
        return f"if(strlen({text}) <= {width} and not contains({text}, chr(0)), {blank}, null)"
    # Widths are in bytes, but `left` counts characters, which take one to four bytes. So it is safe
    # to keep a quarter of the width, or to cut one character for each byte too many.
    kept = f"greatest({width // 4}, {2 * width} - strlen(left({text}, {width})))"
    return f"""case when strlen({text}) <= {width} and not contains({text}, chr(0)) then {text}
        else replace(if(strlen({text}) <= {width}, {text}, left({text}, {kept})), chr(0), '') end"""


def _dimension(column: Column) -> str:
    """Return SQL that tidies a dimension. One that is blank, too long or unreadable is null."""
    text = _given(column)
    if column.kind == "timestamp":
        is_a_time = f"regexp_full_match({text}, '{schema.TIME}') and {text} >= '1971'"
        return f"case when {is_a_time} then {_cast(column)} end"
    tidy, longest = f"trim({text})", 256
    if column.name == "discount_codes":
        longest = 1024
        codes = f"list_transform(string_split({text}, ','), lambda code: nullif(trim(code), ''))"
        in_order = f"array_to_string(list_sort(list_distinct({codes})), ',')"
        tidy = f"if(contains({text}, ','), {in_order}, {tidy})"
    elif column.name.endswith("_country"):
        tidy = f"if(strlen({tidy}) = 2, upper({tidy}), {tidy})"
    fits = f"strlen({text}) <= {longest} and not contains({text}, chr(0))"
    return f"case when {fits} then nullif({tidy}, '') end"


def _is_empty(given: pa.Table, column: Column) -> bool:
    """Say whether a column is all null. DuckDB takes long to plan a cast, even of nothing."""
    return bool(given[column.name].null_count == len(given))


def typed(given: pa.Table, columns: Sequence[Column], *, with_defaults: bool = True) -> Sql:
    """Return a select list that casts the columns of `given`. An unreadable value becomes null."""
    items = []
    for column in columns:
        if _is_empty(given, column):
            value = f"cast(null as {column.sql_type})"
        elif column in schema.DIMENSIONS:
            value = _dimension(column)
        else:
            value = _fitted(column) if column.kind == "text" else _cast(column)
        if with_defaults and column.default:
            value = f"coalesce({value}, {column.default})"
        items.append(f"{value} as {quote(column.name)}")
    return Sql(", ".join(items))


def fault(given: pa.Table, fields: Sequence[Field], derivable: Collection[str] = ()) -> Sql:
    """Return SQL for the first reason why a row of `given` cannot be stored, or null."""
    checked = (
        field
        for field in fields
        if field.column.required or not (field.is_dimension or _is_empty(given, field.column))
    )
    branches = [branch for field in checked for branch in _faults(field, derivable)]
    return Sql(f"case {' '.join(branches)} end" if branches else "cast(null as varchar)")


def _faults(field: Field, derivable: Collection[str]) -> list[str]:
    column, text, name = field.column, _given(field.column), field.key
    missing = f"when coalesce({text}, '') = '' then '{name} is missing'"
    branches = [missing] if column.required and column.name not in derivable else []
    if column.kind != "text":
        return [*branches, _unreadable(field)]
    if column.required:
        too_long = f"'{name} is ' || strlen({text}) || ' bytes long; the limit is {column.width}'"
        branches += [
            f"when strlen({text}) > {column.width} then {too_long}",
            f"when contains({text}, chr(0)) then '{name} holds a NUL or a broken character'",
        ]
    return branches


def _unreadable(field: Field) -> str:
    text, cast = _given(field.column), _cast(field.column)
    pattern, expected = PATTERNS[field.column.kind]
    is_odd = f"{cast} is null or not regexp_full_match({text}, '{pattern}')"
    if field.column.kind == "decimal" and field.is_native:  # a mapped amount is rounded instead
        expected = "a number with up to 4 decimal places"
        is_odd += f" or {cast} <> try_cast({text} as decimal(38,24))"
    if field.column.kind == "decimal":
        is_odd = f"not regexp_full_match({text}, '{PLAIN_AMOUNT}') and ({is_odd})"
    shown = f"replace(left(regexp_replace({text}, 'e-\\d+$', ''), 40), chr(0), '')"
    if field.is_extra and field.column.kind != "decimal":  # the value may be personal data
        shown = "'see the order in the shop'"
    if field.column.kind == "decimal" and not field.is_native:
        shown += f" || if(regexp_matches({text}, '\\d,\\d'), '; set `thousands` or `decimal`', '')"
    return f"""when {text} is not null and ({is_odd})
        then '{field.key} is not {expected}: ' || {shown}"""
