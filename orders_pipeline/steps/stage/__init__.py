"""Turn each raw batch into typed Parquet, a bounded chunk at a time.

`mappers` turn pages into columns of text, `chunks` gathers those, and `casting` has DuckDB cast
them to their types. `stager` drives all three. The extract step already stages each batch while it
fetches, so this step stages only those for which that failed or did not happen in this run.
"""

from collections.abc import Mapping, Sequence
from datetime import date
from typing import Any

from orders_pipeline.core import progress
from orders_pipeline.core.errors import Problem
from orders_pipeline.core.settings import Settings
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.steps.services import Services
from orders_pipeline.steps.stage.stager import Staged, open_stager
from orders_pipeline.storage.lake import Lake, batches
from orders_pipeline.storage.lake.base import Lost
from orders_pipeline.storage.lake.batches import StagedBatch
from orders_pipeline.storage.ledger import lake_copy
from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.base import quote

FieldMaps = Mapping[str, dict[str, Any] | None]  # by batch id


def stage(services: Services, days: list[date]) -> Outcome:
    services.prepare_if_reachable()
    if not lake_copy.lake_id(services.lake):  # only the warehouse can claim a lake of format 1
        services.prepare()
    return stage_days(services, days)


def stage_days(services: Services, days: list[date]) -> Outcome:
    outcome = Outcome()
    ids = outcome.each(days, services.batch_id)
    ahead = outcome.each(ids, lambda day: _staged_ahead(services, ids[day]))
    afresh = stage_batches(services, [ids[day] for day, batch in ahead.items() if not batch])
    for day in ahead:
        if isinstance(batch := ahead[day] or afresh[ids[day]], Problem):
            outcome.failed[day] = batch
            continue
        outcome.done[day] = {
            "staged_orders": {
                "rows": batch.fetched - batch.quarantined,
                "lines": batch.lines,
                "quarantined": batch.quarantined,
                "invalid_percent": 100 * batch.quarantined / max(batch.fetched, 1),
            }
        }
    return outcome


def _staged_ahead(services: Services, batch_id: str) -> StagedBatch | None:
    """Return the batch's manifest, if the extract step of this run has staged it."""
    try:
        batch = batches.read_staged(services.lake, batch_id)
    except Lost:
        return None
    return batch if batch and batch.staged_by == services.run_id else None


def stage_batches(
    services: Services,
    ids: Sequence[str],
    whole_batches: bool = False,
    maps: FieldMaps | None = None,
) -> Staged:
    """Stage these batches by the field map in today's settings.

    If `maps` is given, each batch is read by its entry there, or else by the map in its manifest.
    """
    raws, unreadable = [], Staged()
    for batch_id in ids:
        try:
            raws.append(raw := batches.read_raw(services.lake, batch_id))
            raw.field_map = (maps or {}).get(batch_id) or raw.field_map
        except Problem as problem:
            unreadable[batch_id] = problem
    if not raws:
        return unreadable
    with open_stager(services, whole_batches, by_own_map=maps is not None) as stager:
        offers = [stager.offer(raw, part) for raw in raws for part in raw.parts]
        with progress.bar("stage", len(offers), "files") as bar:
            for offer in offers:
                offer.result()
                bar.update()
        return unreadable | stager.finish(raws)


def staged_tables(settings: Settings, db: Session, lake: Lake, batch: StagedBatch) -> None:
    """Load a batch from a local lake into a temporary table for each kind of staged file."""
    for kind, columns in settings.source.staged_files.items():
        paths = ", ".join(db.literal(lake.url(file.key)) for file in batch.files[kind])
        nulls = ", ".join(f"cast(null as {c.sql_type}) as {quote(c.name)}" for c in columns)
        rows = f"{nulls} limit 0"
        if paths:
            rows = f"* from read_parquet([{paths}], hive_partitioning = 0)"
        db.run(Sql(f"create temp table {kind} as select {rows}"))
