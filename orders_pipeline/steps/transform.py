"""Bulk-load staged batches into `raw`, then build the dbt models that the gate tests."""

import json
from datetime import date
from functools import partial

from orders_pipeline.dbt.results import raise_first_error
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import batches
from orders_pipeline.lake.batches import StagedBatch
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.ledger import in_groups
from orders_pipeline.steps.outcome import Outcome, out_of_order
from orders_pipeline.steps.stage import staged_columns
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import stored_time
from orders_pipeline.warehouse.tables import BATCHES

# The model that the load reads, for each kind of staged file.
PUBLISHED_AS = {"orders": "int_orders_dedup", "order_lines": "int_order_lines_dedup"}


def transform(context: Context, days: list[date]) -> Outcome:
    outcome = Outcome()
    staged = outcome.each(days, partial(_staged_batch, context))
    if not staged:
        return outcome
    warehouse = context.ready_warehouse
    for group in in_groups({day: batch.fetched for day, batch in staged.items()}):
        outcome.unchanged |= warehouse.write(
            partial(_load_raw, context, [staged[d] for d in group])
        )

    ids = [batch.raw.batch_id for batch in staged.values()]
    models = context.graph.models("transform")
    with warehouse.writing() as db:
        raise_first_error(context.build(models, batch_ids=ids))
        _refuse_undeclared_columns(context, db)
        db.run(
            """update {ops}.batches set transformed_at = {now}, models_digest = {digest}
            where _batch_id in {ids}""",
            now=context.clock(),
            digest=context.dbt.core_digest,
            ids=ids,
        )
    for day, batch in staged.items():
        orders, lines = {"rows": batch.fetched - batch.quarantined}, {"rows": batch.lines}
        raw = {"orders": orders, "order_lines": lines, "products": {}}
        outcome.done[day] = raw | {model.id: {} for model in models}
    return outcome


def _staged_batch(context: Context, day: date) -> StagedBatch:
    batch = batches.read_staged(context.lake, context.batch_id(day))
    if not batch:
        raise out_of_order(f"the newest batch of {day} is not staged", "stage")
    if batch.columns != staged_columns(context):
        raise out_of_order(f"{day} was staged before the declared schema changed", "stage")
    return batch


def _load_raw(context: Context, group: list[StagedBatch], db: Session) -> set[date]:
    """Returns the days that needed no loading. Those keep their verdict; the others lose it."""
    loaded = db.tuples(
        """select _batch_id, staged_at from {ops}.batches
        where _batch_id in {ids} and models_digest = {digest}""",
        ids=[batch.raw.batch_id for batch in group],
        digest=context.dbt.core_digest,
    )
    new = [b for b in group if (b.raw.batch_id, stored_time(b.staged_at)) not in loaded]
    if new:
        _replace_rows(context, db, new)
    return {batch.raw.day for batch in group if batch not in new}


def _replace_rows(context: Context, db: Session, group: list[StagedBatch]) -> None:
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


def _refuse_undeclared_columns(context: Context, db: Session) -> None:
    """The load copies declared columns only, so another would silently never reach the facts."""
    for kind, model in PUBLISHED_AS.items():
        found = db.columns_of(db.sql(f"select * from {{staging}}.{model}"))
        declared = {column.name for column in context.tables.staged[kind].columns}
        if extra := [name for name in found if name not in declared and not name.startswith("_")]:
            raise Problem(
                Cause.DBT,
                f"{model} has the column {', '.join(extra)}, which would not reach the facts. "
                "Declare it (docs/modelling.md, Add a column), or, if only staging needs it, "
                "start its name with an underscore",
            )
