"""Bulk-load staged batches into `raw`, then build the dbt models that the gate tests."""

import json
from datetime import date
from functools import partial

from orders_pipeline.dbt.project import raise_first_error
from orders_pipeline.lake import batches
from orders_pipeline.lake.batches import StagedBatch
from orders_pipeline.steps.context import Context, Outcome, in_groups, out_of_order
from orders_pipeline.steps.stage import staged_columns
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.tables import BATCHES


def transform(context: Context, days: list[date]) -> Outcome:
    outcome = Outcome()
    staged = outcome.each(days, partial(_staged_batch, context))
    if not staged:
        return outcome
    warehouse = context.ready_warehouse
    for group in in_groups({day: batch.fetched for day, batch in staged.items()}):
        warehouse.write(partial(_load_raw, context, [staged[day] for day in group]))

    ids = [batch.raw.batch_id for batch in staged.values()]
    models = context.graph.models("transform")
    with warehouse.writing() as db:
        raise_first_error(context.dbt.build(models, batch_ids=ids, load_id=context.run_id))
        db.run(
            "update {ops}.batches set transformed_at = {now} where _batch_id in {ids}",
            now=context.clock(),
            ids=ids,
        )
    for day, batch in staged.items():
        orders, lines = {"rows": batch.fetched - batch.quarantined}, {"rows": batch.lines}
        left = {"orders": orders, "order_lines": lines, "products": {}}
        outcome.done[day] = left | {model.id: {} for model in models}
    return outcome


def _staged_batch(context: Context, day: date) -> StagedBatch:
    batch = batches.read_staged(context.lake, context.batch_id(day))
    if not batch:
        raise out_of_order(f"the newest batch of {day} is not staged", "stage")
    if batch.columns != staged_columns(context):
        raise out_of_order(f"{day} was staged before the declared schema changed", "stage")
    return batch


def _load_raw(context: Context, group: list[StagedBatch], db: Session) -> None:
    """Replaces what these batches gave before, their verdicts included."""
    ids = [batch.raw.batch_id for batch in group]
    stamp = context.stamp()
    for kind, table in context.tables.staged.items():
        files = [file for batch in group for file in batch.files[kind]]
        if kind != "products":
            db.run("delete from {table} where _batch_id in {ids}", table=db.name(table), ids=ids)
        elif files := _newer_catalogue(db, group):
            db.run("delete from {table}", table=db.name(table))
        if files:
            context.warehouse.load_parquet(db, table, context.lake, files, list(stamp.values()))
            db.analyze(db.name(table), "_batch_id", "_record")
    db.run("delete from {ops}.batches where _batch_id in {ids}", ids=ids)
    rows = [
        {
            "_batch_id": batch.raw.batch_id,
            "batch_day": batch.raw.day,
            "began_at": batch.raw.began_at,
            "extracted_at": batch.raw.finished_at,
            "staged_at": batch.staged_at,
            "fetched": batch.fetched,
            "complete": batch.raw.lists_whole_day and not batch.without_id,
            "repair": batch.raw.repair,
            "fields": json.dumps(batch.fields, ensure_ascii=False),
            **stamp,
        }
        for batch in group
    ]
    db.insert(BATCHES, rows)


def _newer_catalogue(db: Session, group: list[StagedBatch]) -> list[batches.StagedFile]:
    with_catalogue = (batch for batch in group if batch.files["products"])
    newest = max(with_catalogue, key=lambda batch: batch.raw.finished_at, default=None)
    if not newest:
        return []
    newer = "select count(*) from {raw}.products where _ingested_at > {fetched}"
    return [] if db.value(newer, fetched=newest.raw.finished_at) else newest.files["products"]
