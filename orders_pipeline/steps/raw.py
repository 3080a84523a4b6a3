"""Bulk-load staged batches into `raw`, and enter them in `ops.batches`."""

import json
from collections import Counter, defaultdict
from collections.abc import Sequence

from orders_pipeline import rules
from orders_pipeline.lake.batches import StagedBatch, StagedFile
from orders_pipeline.steps.context import Context
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Parquet, Row
from orders_pipeline.warehouse.tables import BATCHES

OF_ORDERS = ("orders", "order_lines", "adjustments", "adjustment_lines")  # tables of `raw`


def append(context: Context, db: Session, kind: str, group: Sequence[StagedBatch]) -> None:
    """Files that were staged under different declarations are loaded apart."""
    alike: dict[tuple[str, ...], list[StagedFile]] = defaultdict(list)
    for batch in (batch for batch in group if batch.files.get(kind)):
        alike[tuple(batch.columns[kind])] += batch.files[kind]
    table, stamp = context.tables.staged[kind], list(context.stamp().values())
    for columns, files in alike.items():
        parquet = Parquet(files, dict(column.split(" ", 1) for column in columns))
        context.warehouse.load_parquet(db, table, context.lake, parquet, stamp)
    if alike:
        db.analyze(db.name(table), "_batch_id", "_record")


def replace(context: Context, db: Session, group: Sequence[StagedBatch]) -> None:
    ids = [batch.raw.batch_id for batch in group]
    for kind in (*OF_ORDERS, "quarantine"):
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
            "adjustments": batch.adjustments,
            "quarantined": batch.quarantined,
            "complete": batch.raw.lists_whole_day and not batch.without_id,
            "repair": batch.raw.repair,
            "id_prefix": batch.raw.id_prefix,
            "fields": json.dumps(batch.fields, ensure_ascii=False),
            **context.stamp(),
        }
        for batch in group
    ]
    db.insert(BATCHES, rows)


def note_set_aside(db: Session, ids: list[str]) -> None:
    """The quarantine now also holds what the gate has set aside."""
    db.run("update {ops}.batches set quarantined = 0 where _batch_id in {ids}", ids=ids)
    db.run(
        """update {ops}.batches set quarantined = counted.records
        from (select _batch_id as id, count(*) as records from {ops}.quarantine
            where _batch_id in {ids} group by 1) as counted
        where _batch_id = counted.id""",
        ids=ids,
    )


def thinned(db: Session, batches: list[Row]) -> set[str]:
    """Of these entries of `ops.batches`, those that have lost or gained rows since."""
    if not (ids := [batch["_batch_id"] for batch in batches]):
        return set()
    counted_as = {
        "{raw}.orders where": "fetched",
        f"{{ops}}.quarantine where {rules.UNUSABLE_WHEN_STAGED} and": "fetched",
        "{ops}.quarantine where": "quarantined",
        "{raw}.order_lines where": "lines",
        "{raw}.adjustments where": "adjustments",
        "{raw}.adjustment_lines where": "adjustments",
    }
    query = " union all ".join(
        f"""select _batch_id, cast('{name}' as varchar(16)), count(*)
        from {rows} _batch_id in {{ids}} group by _batch_id"""
        for rows, name in counted_as.items()
    )
    found: Counter[tuple[str, str]] = Counter()
    for batch_id, name, count in db.tuples(query, ids=ids):
        found[batch_id, name] += count
    return {
        batch["_batch_id"]
        for batch in batches
        for name in counted_as.values()
        if batch[name] not in (None, found[batch["_batch_id"], name])  # format 1 counted fewer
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
