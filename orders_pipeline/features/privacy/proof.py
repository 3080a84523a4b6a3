"""Search every store for a person, whoever wrote it.

This shares no code with the erasure, so that a fault in how that finds people cannot hide here too.
"""

import re
from collections import defaultdict
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from pathlib import Path

import zstandard

from orders_pipeline.core.errors import Problem
from orders_pipeline.sources.mapping import Mapper
from orders_pipeline.steps.services import Services
from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.base import quote
from orders_pipeline.storage.warehouse.duckdb import scratch_engine

AREAS = ("raw", "staged", "exports", "ledger", "scratch")
TEXT_TYPES = ("varchar", "character", "text")
JSON_ESCAPE = re.compile(r"\\(?:u([0-9a-fA-F]{4})|(.))")
IDENTIFYING = ("customer_id", "customer_key", "email", "_address_id", "_buyer_id")
CUSTOMER_IDS = ("customer_id", "customer_key", "_buyer_id", "_owner_id")
NEVER = "(?!)"


def search(
    services: Services, emails: set[str], customers: set[str], orders: set[str]
) -> list[str]:
    """Return the tables and files with one of these addresses or ids, or a name on these orders."""
    wanted = Wanted(emails, customers, orders, _paths_of_customer_ids(services))
    return [*_in_tables(services, wanted), *_in_lake(services, wanted)]


def _plain(text: str) -> str:
    return text.lower().replace("\u0307", "").replace("\u03c2", "\u03c3").replace("%40", "@")


def _sure_part(text: str) -> str:
    """Return a run of characters that every engine, locale and encoder leaves as it is."""
    return max(re.findall("[a-hjl-z0-9]+", text.lower()), key=len, default="")


def _paths_of_customer_ids(services: Services) -> set[str]:
    places = Mapper(services.settings.source).fields["customer.customer_id"].rule.lookups
    return {"customer_id", *(place.path for place in places if place.path)}


class Wanted:
    def __init__(
        self, emails: set[str], customers: set[str], orders: set[str], id_paths: set[str]
    ) -> None:
        self._emails, self._customers, self._orders = emails, customers, orders
        any_email = "|".join(re.escape(_plain(email)) for email in emails) or NEVER
        self._address = re.compile(rf"(?<![\w.+-])(?<!\w')(?:{any_email})(?![\w-]|\.\w)")
        # From a key to one within its object, past any objects that lie between.
        inside = r"\s*:\s*\{(?:[^{}]|\{[^{}]*\})*?"
        keys = "|".join(inside.join(f'"{re.escape(k)}"' for k in p.split(".")) for p in id_paths)
        any_id = "|".join(map(re.escape, customers)) or NEVER
        self._account = re.compile(rf'(?:{keys})\s*:\s*"?(?:{any_id})"?\s*[,}}]')

    def is_in_json(self, content: bytes) -> bool:
        text = JSON_ESCAPE.sub(_unescaped, content.decode(errors="replace"))
        has_an_id = any(customer in text for customer in self._customers)
        return bool(has_an_id and self._account.search(text)) or self._is_in_text(text)

    def _is_in_text(self, text: str) -> bool:
        plain = _plain(text)
        has_any = any(_plain(email) in plain for email in self._emails)
        return has_any and bool(self._address.search(plain))

    def is_in_rows(self, db: Session, rows: Sql, texts: list[str]) -> bool:
        """Say whether these rows hold the person. `texts` names their columns of text."""
        traces = [f"{n} in {db.literal(self._customers)}" for n in CUSTOMER_IDS if n in texts]
        if "order_id" in texts:
            is_theirs = db.sql("order_id in {ids}", ids=self._orders)
            traces += [f"({is_theirs} and {n} is not null)" for n in IDENTIFYING if n in texts]
        if traces and db.tuples(Sql(f"select 1 from {rows} where {' or '.join(traces)} limit 1")):
            return True
        likely = [
            f"lower({quote(name)}) like '%{_sure_part(email)}%'"
            for name in texts
            for email in self._emails
        ]
        columns = ", ".join(map(quote, texts))
        query = f"select distinct {columns} from {rows} where {' or '.join(likely)}"
        suspects = db.tuples(Sql(query)) if likely else ()
        return any(self._is_in_text(cell) for row in suspects for cell in row if cell)


def _unescaped(escape: re.Match[str]) -> str:
    if escape[1]:
        return chr(int(escape[1], 16))
    return escape[2] if escape[2] in "/\\" else " "


def _in_tables(services: Services, wanted: Wanted) -> Iterator[str]:
    """Include the tables that a project's own models have made. Our views only show ours."""
    graph, texts = services.graph, defaultdict(list)
    ours = [*graph.models("transform"), *graph.models("reporting")]
    views = {(node.schema, node.alias) for node in ours if node.config.materialized == "view"}
    added = graph.models("models")
    shared = {(node.schema, node.alias) for node in added if graph.spans_shops(node)}
    schemas = {  # the rest of a shared model's schema is another shop's
        *dict(services.settings.schemas).values(),
        *(node.schema for node in added if not graph.spans_shops(node)),
    }
    with services.warehouse.reading() as db:
        for column in services.warehouse.catalog(db, sorted(schemas | {s for s, _ in shared})):
            place = (column.schema, column.table)
            is_searched = (column.schema in schemas or place in shared) and place not in views
            if is_searched and column.type.startswith(TEXT_TYPES):
                texts[place].append(column.name)
        for place, columns in texts.items():
            if wanted.is_in_rows(db, quote(*place), columns):
                yield ".".join(place)


def _in_lake(services: Services, wanted: Wanted) -> Iterator[str]:
    lake = services.lake
    with scratch_engine(services.settings) as (engine, folder), ThreadPoolExecutor(2) as pool:
        engine.connect()

        def holds(key: str) -> bool:
            try:
                if key.endswith(".parquet"):
                    with closing(engine.sibling()) as db:
                        return _parquet_holds(db, lake.local_copy(key, folder), wanted)
                return wanted.is_in_json(_unpacked(key, lake.read(key)))
            except (Problem, zstandard.ZstdError):
                return key in lake.keys(key.rpartition("/")[0])  # what is there and cannot be read

        keys = [key for area in AREAS for key in lake.keys(area)]
        yield from (
            lake.url(key) for key, found in zip(keys, pool.map(holds, keys), strict=True) if found
        )


def _parquet_holds(db: Session, file: Path, wanted: Wanted) -> bool:
    rows = db.sql("read_parquet({file}, hive_partitioning = 0)", file=file)
    columns = db.tuples("describe from {rows}", rows=rows)
    return wanted.is_in_rows(db, rows, [name for name, kind, *_ in columns if kind == "VARCHAR"])


def _unpacked(key: str, content: bytes) -> bytes:
    if not key.endswith(".zst"):
        return content
    return zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()
