"""Gather mapped pages into Arrow tables of a bounded size, for DuckDB to type."""

from collections import defaultdict
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.sources.mapping import Keys, Mapped
from orders_pipeline.sources.mapping.reading import text_array
from orders_pipeline.warehouse.base import stored_time

CHUNK_BYTES = 10_000_000
MOST_KEYS, LONGEST_KEY = 600, 80
Chunk = dict[str, pa.Table]  # by kind of staged file


class Gatherer:
    """One per batch and entity. It numbers the records, and notes which keys they have."""

    def __init__(self) -> None:
        self.size = 0
        self._records = 0
        self._pages: dict[str, list[pa.RecordBatch]] = defaultdict(list)
        self._keys: dict[str, Keys] = {}  # by the kind of object that they are keys of

    def add(self, page: Mapped, fetched_at: datetime, by_id: bool = False) -> None:
        top = next(iter(page.rows))
        for kind, rows in page.rows.items():
            columns = rows.columns | {"_record": pc.add(rows.records, self._records + 1)}
            if kind == top:
                count = len(rows.records)
                columns["_ingested_at"] = pa.repeat(stored_time(fetched_at), count)
                columns["_by_id"] = pa.repeat(by_id, count)
                columns["_unusable"] = text_array(list(map(page.faults.get, range(count))))
            self._pages[kind].append(pa.RecordBatch.from_pydict(columns))
            self.size += self._pages[kind][-1].get_total_buffer_size()
        self._records += len(page.rows[top].records)
        self._note(page.keys)

    def take(self) -> Chunk:
        chunk = {kind: pa.Table.from_batches(pages) for kind, pages in self._pages.items()}
        self._pages, self.size = defaultdict(list), 0
        return chunk

    def _note(self, keys: Keys) -> None:
        groups: dict[str, Keys] = defaultdict(dict)
        for key, always in keys.items():
            groups[group_of(key)][key] = always
        for name, new in groups.items():
            old = self._keys.get(name, new)
            self._keys[name] = {k: old.get(k, False) and new.get(k, False) for k in old | new}

    @property
    def keys(self) -> Keys:
        every = sorted(item for group in self._keys.values() for item in group.items())
        return dict(
            [(k, v) for k, v in every if len(k) <= LONGEST_KEY and k.isprintable()][:MOST_KEYS]
        )


def group_of(key: str) -> str:
    parents = ("customer", "lines", "refunds.lines", "refunds")
    return next((parent for parent in parents if key.startswith(f"{parent}.")), "")
