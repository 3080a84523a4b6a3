"""Turn each raw batch into typed Parquet, a bounded chunk at a time."""

from collections import Counter, deque
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextlib import closing, contextmanager
from datetime import date
from itertools import count
from pathlib import Path
from uuid import uuid4
from zlib import crc32

import msgspec

from orders_pipeline import schema
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import Lake, batches, ledger
from orders_pipeline.lake.batches import Entity, RawBatch, StagedBatch, StagedFile
from orders_pipeline.sources import open_source
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.steps.stage.shapes import Shaper
from orders_pipeline.steps.stage.typing import (
    Counts,
    target_of,
    type_orders,
    type_products,
    write_records,
)
from orders_pipeline.warehouse.duckdb import DuckDbSession, scratch_engine

CHUNK_BYTES = 16_000_000
TYPISTS = 2  # DuckDB types chunks while Python shapes the next one


def staged_columns(context: Context) -> dict[str, list[str]]:
    files = schema.staged_files(context.settings.source.order_columns)
    return {kind: [f"{c.name} {c.sql_type}" for c in columns] for kind, columns in files.items()}


@contextmanager
def stager(context: Context) -> Iterator[Callable[[str], StagedBatch]]:
    """Yields a function that stages the batch of that id. Two threads may call it at once."""
    context.lake  # noqa: B018 (made once, before threads share it)
    with scratch_engine(context.settings) as (db, folder), ThreadPoolExecutor(TYPISTS) as pool:
        db.run("select 1")
        yield lambda batch_id: _stage(context, batch_id, db, folder, pool)


def stage(context: Context, days: list[date]) -> Outcome:
    context.check_early()
    return stage_days(context, days)


def stage_days(context: Context, days: list[date]) -> Outcome:
    outcome = Outcome()
    with stager(context) as stage_batch:
        staged = outcome.each(days, lambda day: stage_batch(context.batch_id(day)), TYPISTS)
    for day, batch in staged.items():
        outcome.done[day] = {
            "staged_orders": {
                "rows": batch.fetched - batch.quarantined,
                "lines": batch.lines,
                "quarantined": batch.quarantined,
                "invalid_percent": 100 * batch.quarantined / max(batch.fetched, 1),
            }
        }
    return outcome


def _chunks(
    context: Context, raw: RawBatch, entity: Entity, shaper: Shaper, folder: Path
) -> Iterator[Path]:
    numbers = count(1)
    file, size = folder / f"{uuid4().hex}.json", 0
    for part in (part for part in raw.parts if part.entity == entity):
        for body, fetched_at in batches.read_pages(context.lake, part):
            records = shaper.orders(body) if entity == "orders" else list(shaper.products(body))
            size += write_records(file, records, numbers, fetched_at, part.by_id)
            if size >= CHUNK_BYTES:
                yield file
                file, size = folder / f"{uuid4().hex}.json", 0
    if size:
        yield file


def _stage(
    context: Context, batch_id: str, engine: DuckDbSession, folder: Path, pool: ThreadPoolExecutor
) -> StagedBatch:
    settings, lake = context.settings, context.lake
    raw = batches.read_raw(lake, batch_id)
    if (raw.source_kind, raw.timezone) != (settings.source.kind, settings.timezone):
        message = f"the batch was fetched from {raw.source_kind} in {raw.timezone}; fetch it again"
        raise Problem(Cause.UNKNOWN, message, resume_from="extract")
    prefix = batches.folder("staged", raw.batch_id)
    outdated = [key for key in lake.keys(prefix) if key.endswith(".parquet")]
    files: dict[str, list[StagedFile]] = {kind: [] for kind in staged_columns(context)}

    def type_chunk(entity: Entity, file: Path) -> Counts:
        with closing(engine.sibling()) as db:
            if entity == "orders":
                counts = type_orders(db, settings, file, raw.batch_id, raw.day, raw.seconds_ahead)
            else:
                counts = type_products(db, file, raw.batch_id)
        file.unlink()
        for kind in (kind for kind, rows in counts.rows.items() if rows):
            target = target_of(file, kind)
            content = target.read_bytes()
            files[kind].append(StagedFile(f"{prefix}/{target.name}", len(content), crc32(content)))
            lake.upload(f"{prefix}/{target.name}", target)
        return counts

    shaper = Shaper(open_source(settings.source))
    under_way: deque[Future[Counts]] = deque()
    typed: list[Counts] = []
    entities: tuple[Entity, ...] = ("orders", "products")
    for entity in entities:
        for file in _chunks(context, raw, entity, shaper, folder):
            under_way.append(pool.submit(type_chunk, entity, file))
            if len(under_way) > TYPISTS:
                typed.append(under_way.popleft().result())
    typed += [future.result() for future in under_way]
    rows = sum((Counter(counts.rows) for counts in typed), Counter[str]())
    batch = StagedBatch(
        raw=msgspec.structs.replace(raw, parts=[]),
        staged_at=context.clock(),
        files=files,
        columns=staged_columns(context),
        fetched=rows["orders"] + rows["quarantine"],
        lines=rows["order_lines"],
        quarantined=rows["quarantine"],
        without_id=sum(counts.without_id for counts in typed),
        fields=shaper.fields,
        staged_by=context.run_id,
    )
    batches.write_manifest(lake, "staged", raw.batch_id, batch)
    lake.delete(sorted(set(outdated) - _published_files(lake, raw.batch_id)) if outdated else [])
    return batch


def _published_files(lake: Lake, batch_id: str) -> set[str]:
    """A restore needs them, until this staging is published in their place."""
    newest = [key for key in ledger.load_keys(lake) if key[0] == batch_id][-1:]
    staged = [load.staged for load in ledger.read_loads(lake, newest) if load.staged]
    return {file.key for batch in staged for file in batch.all_files}
