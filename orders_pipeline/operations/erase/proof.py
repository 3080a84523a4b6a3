"""Search every store for a person, whoever wrote it. This trusts nothing that the erasure did."""

from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import zstandard

from orders_pipeline.errors import Problem
from orders_pipeline.operations.erase import files
from orders_pipeline.operations.erase.tables import holds_any
from orders_pipeline.privacy.addresses import texts_with_an_at
from orders_pipeline.privacy.erasures import Person
from orders_pipeline.privacy.traces import may_hold
from orders_pipeline.steps.context import Context
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.duckdb import scratch_engine

AREAS = ("raw", "staged", "exports", "ledger", "scratch")
TEXT_TYPES = ("varchar", "character", "text")


def _holds(db: Session, rows: Sql, texts: list[str], person: Person) -> bool:
    if "customer_id" in texts:
        query = "select 1 from {rows} where customer_id in {ids} limit 1"
        if db.tuples(query, rows=rows, ids=person.customer_ids):
            return True
    if not (texts and person.emails):
        return False
    suspects = db.tuples(
        "select {columns} from {rows} where {mentions}",
        columns=Sql(", ".join(map(quote, texts))),
        rows=rows,
        mentions=holds_any(db, texts, person),
    )
    return any(map(person.addresses.are_in, (cell for row in suspects for cell in row if cell)))


def in_tables(context: Context, person: Person) -> Iterator[str]:
    """With the tables that a project's own models have made. Our views only show what ours hold."""
    graph, texts = context.graph, defaultdict(list)
    ours = [*graph.models("transform"), *graph.models("reporting")]
    views = {(node.schema, node.alias) for node in ours if node.config.materialized == "view"}
    schemas = {
        *dict(context.settings.schemas).values(),
        *(n.schema for n in graph.models("models")),
    }
    with context.warehouse.reading() as db:
        for column in context.warehouse.catalog(db, sorted(schemas)):
            if column.type.startswith(TEXT_TYPES) and (column.schema, column.table) not in views:
                texts[column.schema, column.table].append(column.name)
        for place, columns in texts.items():
            if _holds(db, quote(*place), columns, person):
                yield ".".join(place)


def in_lake(context: Context, person: Person) -> Iterator[str]:
    lake, addresses, is_suspect = context.lake, person.addresses, may_hold(Person(person.emails))
    with scratch_engine(context.settings) as (engine, folder), ThreadPoolExecutor(2) as pool:
        engine.run("select 1")

        def holds(key: str) -> bool:
            try:
                if key.endswith(".parquet"):
                    with closing(engine.sibling()) as db:
                        return _parquet_holds(db, lake.local_copy(key, folder), person)
                content = _unpacked(key, lake.read(key)) if person.emails else b""
            except (Problem, zstandard.ZstdError):
                return True  # what cannot be searched is not proved
            return is_suspect(content) and any(map(addresses.are_in, texts_with_an_at(content)))

        keys = [key for area in AREAS for key in lake.keys(area)]
        yield from (
            lake.url(key) for key, found in zip(keys, pool.map(holds, keys), strict=True) if found
        )
    by_id = Person(customer_ids=person.customer_ids)
    if person.customer_ids and files.people(context, by_id)[1]:
        yield lake.url("raw")


def _parquet_holds(db: Session, file: Path, person: Person) -> bool:
    rows = db.sql("read_parquet({file}, hive_partitioning = 0)", file=file)
    columns = db.tuples("describe from {rows}", rows=rows)
    return _holds(db, rows, [name for name, kind, *_ in columns if kind == "VARCHAR"], person)


def _unpacked(key: str, content: bytes) -> bytes:
    if not key.endswith(".zst"):
        return content
    return zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()
