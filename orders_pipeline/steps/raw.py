"""Bulk-load staged batches into `raw`, and enter them in `ops.batches`."""

import json
from collections import defaultdict
from collections.abc import Sequence

from orders_pipeline.lake.batches import StagedBatch, StagedFile
from orders_pipeline.schema import SET_ASIDE_LATER
from orders_pipeline.steps.context import Context
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Parquet
from orders_pipeline.warehouse.tables import BATCHES


def append(context: Context, db: Session, kind: str, group: Sequence[StagedBatch]) -> None:
    """Files that were staged under different declarations are loaded apart."""
    alike: dict[tuple[str, ...], list[StagedFile]] = defaultdict(list)
    for batch in (batch for batch in group if batch.files[kind]):
        alike[tuple(batch.columns[kind])] += batch.files[kind]
    table, stamp = context.tables.staged[kind], list(context.stamp().values())
    for columns, files in alike.items():
        parquet = Parquet(files, dict(column.split(" ", 1) for column in columns))
        context.warehouse.load_parquet(db, table, context.lake, parquet, stamp)
    if alike:
        db.analyze(db.name(table), "_batch_id", "_record")


def replace(context: Context, db: Session, group: Sequence[StagedBatch]) -> None:
    ids = [batch.raw.batch_id for batch in group]
    for kind in ("orders", "order_lines", "quarantine"):
        table = db.name(context.tables.staged[kind])
        db.run("delete from {table} where _batch_id in {ids}", table=table, ids=ids)
        append(context, db, kind, group)


def enter(context: Context, db: Session, group: Sequence[StagedBatch]) -> None:
    """Without a verdict."""
    ids = [batch.raw.batch_id for batch in group]
    db.run("delete from {ops}.batches where _batch_id in {ids}", ids=ids)
    rows = [
        {
            "_batch_id": batch.raw.batch_id,
            "batch_day": batch.raw.day,
            "began_at": batch.raw.began_at,
            "extracted_at": batch.raw.finished_at,
            "staged_at": batch.staged_at,
            "fetched": batch.fetched,
            "lines": batch.lines,
            "quarantined": batch.quarantined,
            "complete": batch.raw.lists_whole_day and not batch.without_id,
            "repair": batch.raw.repair,
            "fields": json.dumps(batch.fields, ensure_ascii=False),
            **context.stamp(),
        }
        for batch in group
    ]
    db.insert(BATCHES, rows)


def note_set_aside(db: Session, ids: list[str]) -> None:
    """The quarantine now also holds what the gate has set aside."""
    db.run("update {ops}.batches set quarantined = 0 where _batch_id in {ids}", ids=ids)
    for batch_id, count in _counts(db, "{ops}.quarantine", ids).items():
        note = "update {ops}.batches set quarantined = {count} where _batch_id = {id}"
        db.run(note, count=count, id=batch_id)


def _counts(db: Session, table: str, ids: list[str], condition: str = "true") -> dict[str, int]:
    query = f"""select _batch_id, count(*) from {table}
        where _batch_id in {{ids}} and {condition} group by 1"""
    return dict(db.tuples(query, ids=ids))


def thinned(db: Session, ids: list[str]) -> set[str]:
    """The batches that have lost or gained rows since they were loaded and judged."""
    at_staging = " and ".join(f"reason not like '{prefix}%'" for prefix in SET_ASIDE_LATER)
    orders, lines = _counts(db, "{raw}.orders", ids), _counts(db, "{raw}.order_lines", ids)
    aside, unusable = (
        _counts(db, "{ops}.quarantine", ids, which) for which in ("true", at_staging)
    )
    query = (
        "select _batch_id, fetched, lines, quarantined from {ops}.batches where _batch_id in {ids}"
    )
    return {
        id_
        for id_, fetched, known_lines, quarantined in db.tuples(query, ids=ids)
        if fetched != orders.get(id_, 0) + unusable.get(id_, 0)
        or known_lines not in (None, lines.get(id_, 0))  # format 1 did not count these
        or quarantined not in (None, aside.get(id_, 0))
    }


def note_transformed(context: Context, db: Session, ids: list[str]) -> None:
    db.run(
        """update {ops}.batches set transformed_at = {now}, models_digest = {digest}
        where _batch_id in {ids}""",
        now=context.clock(),
        digest=context.dbt.core_digest,
        ids=ids,
    )


def take_newest_catalogue(context: Context, db: Session, group: Sequence[StagedBatch]) -> None:
    with_catalogue = (batch for batch in group if batch.files["products"])
    newest = max(with_catalogue, key=lambda batch: batch.raw.finished_at, default=None)
    newer = "select count(*) from {raw}.products where _ingested_at > {fetched}"
    if newest and not db.value(newer, fetched=newest.raw.finished_at):
        db.run("delete from {raw}.products")
        append(context, db, "products", [newest])
