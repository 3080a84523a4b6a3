"""Keep in the lake the before and after of each order that a team's staging model changed.

A restore applies them in place of the model, which may have changed since. A reconcile allows for
them. Their files have the columns of a batch's staged orders and lines.
"""

from collections.abc import Iterator
from itertools import product
from uuid import uuid4

from orders_pipeline import rules
from orders_pipeline.dbt.graph import PUBLISHED_AS
from orders_pipeline.lake import Lake, batches
from orders_pipeline.lake.scratch import scratch_folder
from orders_pipeline.schema import NOTES, Column
from orders_pipeline.steps.context import Context
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import names, quote
from orders_pipeline.warehouse.duckdb import write_parquet
from orders_pipeline.warehouse.tables import Tables

SIDES = ("before", "after")


def columns_of(tables: Tables, kind: str) -> list[Column]:
    """Return the columns that the files of this kind have."""
    return [column for column in tables.staged[kind].unstamped if column not in NOTES]


def key(batch_id: str, corrections: str, kind: str, side: str) -> str:
    return f"{batches.corrections_folder(batch_id, corrections)}/{kind}-{side}.parquet"


def stored(lake: Lake, batch_id: str, corrections: str) -> Iterator[tuple[str, str, str]]:
    """Yield the kind, the side and the key of each file, unless some of them are gone."""
    files = [
        (k, side, key(batch_id, corrections, k, side)) for k, side in product(PUBLISHED_AS, SIDES)
    ]
    there = lake.keys(batches.corrections_folder(batch_id, corrections))
    return iter(files if all(its_key in there for *_, its_key in files) else ())


def keep(context: Context, db: Session, ids: list[str]) -> dict[str, str]:
    """Write what the models changed in these batches. Return an id for each that has changes."""
    if not context.graph.has_own_staging:
        return {}
    columns = {kind: columns_of(context.tables, kind) for kind in PUBLISHED_AS}
    rows = _both_sides(db, ids, columns)
    differences = (
        f"({rows[kind, one]} except {rows[kind, other]}) as {kind}_{one}"
        for kind in PUBLISHED_AS
        for one, other in (SIDES, reversed(SIDES))
    )
    records = " union ".join(f"select _batch_id, _record from {rows}" for rows in differences)
    db.temp("load_corrected", Sql(records))
    changed = db.column("select distinct _batch_id from load_corrected")
    found = dict.fromkeys(changed, uuid4().hex[:12])
    for (kind, side), query in rows.items() if found else ():
        its_rows = f"select {names(columns[kind])} from ({query}) as side"
        db.temp("load_side", Sql(f"{its_rows} join load_corrected using (_batch_id, _record)"))
        _upload(
            context, db, columns[kind], {id_: key(id_, c, kind, side) for id_, c in found.items()}
        )
    return found


def _both_sides(
    db: Session, ids: list[str], columns: dict[str, list[Column]]
) -> dict[tuple[str, str], str]:
    """Return a query for each kind and side. A model may have left out a column, or retyped it."""
    of_batches = db.sql("_batch_id in {ids}", ids=ids)
    ranked = rules.ranked_in_batch(db.sql("{raw}.orders where {wanted}", wanted=of_batches))
    newest = f"(select _batch_id, _record from ({ranked}) as ranked where _newness = 1) as newest"
    rows = {}
    for kind, model in PUBLISHED_AS.items():
        raw, staged = db.sql(f"{{raw}}.{kind}"), db.sql(f"{{staging}}.{model}")
        present = db.columns_of(Sql(f"select * from {staged}"))
        typed = ", ".join(
            f"cast({name if c.name in present else 'null'} as {c.sql_type}) as {name}"
            for c in columns[kind]
            for name in [quote(c.name)]
        )
        given = f"{raw} join {newest} using (_batch_id, _record)"
        rows[kind, "before"] = f"select {names(columns[kind])} from {given} where {of_batches}"
        rows[kind, "after"] = f"select {typed} from {staged} where {of_batches}"
    return rows


def _upload(context: Context, db: Session, columns: list[Column], keys: dict[str, str]) -> None:
    """Store the table `load_side`, with a file for each batch."""
    query, lake = Sql("select * from load_side"), context.lake
    with (
        context.warehouse.in_duckdb(db, query, columns, lake) as (duckdb, rows),
        scratch_folder(context.settings) as folder,
    ):
        for batch_id, its_key in keys.items():
            own = duckdb.sql("from ({rows}) where _batch_id = {id}", rows=rows, id=batch_id)
            write_parquet(duckdb, own, folder / batch_id)
            lake.upload(its_key, folder / batch_id)
