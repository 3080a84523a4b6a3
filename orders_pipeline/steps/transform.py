"""Bulk-load staged batches into `raw`, then build the dbt models that the gate tests."""

from collections.abc import Sequence
from datetime import date
from functools import partial

from orders_pipeline.core.errors import Cause, Problem, out_of_order
from orders_pipeline.core.rules import PUBLISHED_AS
from orders_pipeline.core.schema import LINE_DETAILS, Column
from orders_pipeline.dbt.files import PACKAGE
from orders_pipeline.dbt.graph import Node
from orders_pipeline.dbt.parsing import digest
from orders_pipeline.steps import raw
from orders_pipeline.steps.groups import in_groups
from orders_pipeline.steps.outcome import Made, Outcome
from orders_pipeline.steps.services import Services
from orders_pipeline.steps.stage.stager import staged_columns
from orders_pipeline.storage.lake import batches
from orders_pipeline.storage.lake.batches import StagedBatch
from orders_pipeline.storage.ledger import batch_log
from orders_pipeline.storage.warehouse import Session
from orders_pipeline.storage.warehouse.base import stored_time
from orders_pipeline.storage.warehouse.meta import VIEWS, read_meta, set_meta


def transform(services: Services, days: list[date]) -> Outcome:
    outcome = Outcome()
    staged = outcome.each(days, partial(_staged_batch, services))
    if not staged:
        return outcome
    services.prepare()
    warehouse = services.warehouse
    for group in in_groups({day: batch.fetched for day, batch in staged.items()}):
        outcome.unchanged |= warehouse.write(
            partial(_load_raw, services, [staged[d] for d in group])
        )

    ids = [batch.raw.batch_id for batch in staged.values()]
    models = services.graph.models("transform")
    with warehouse.writing() as db:
        build_models(services, db, ids)
        batch_log.note_transformed(db, ids, services.dbt.core_digest, services.clock())
    for day, batch in staged.items():
        orders, lines = {"rows": batch.fetched - batch.quarantined}, {"rows": batch.lines}
        tables: Made = {name: {} for name in (*raw.OF_ORDERS, "products")}
        tables |= {"orders": orders, "order_lines": lines}
        outcome.done[day] = tables | {model.id: {} for model in models}
    return outcome


def _staged_batch(services: Services, day: date) -> StagedBatch:
    batch = batches.read_staged(services.lake, services.batch_id(day))
    if not batch:
        raise out_of_order(f"the newest batch of {day} is not staged", "stage")
    source = services.settings.source
    declared = staged_columns(source)
    for kind, optional in (("orders", source.dimensions), ("order_lines", LINE_DETAILS)):
        if _essential(batch.columns[kind], optional) != _essential(declared[kind], optional):
            raise out_of_order(f"{day} was staged before the declared schema changed", "stage")
    if batch.staged_by != services.run_id:  # else one damaged file would fail its whole group
        batches.check_files(services.lake, batch.all_files)
    return batch


def _essential(columns: list[str], optional: Sequence[Column]) -> list[str]:
    """Return the columns that must match the declaration. An older batch may lack the others."""
    may_lack = [f"{column.name} {column.sql_type}" for column in optional]
    return [column for column in columns if not column.startswith("_") and column not in may_lack]


def _load_raw(services: Services, group: list[StagedBatch], db: Session) -> set[date]:
    """Load what is not in `raw` yet. Return the other days, which keep their verdict."""
    # What this run has staged is new, so the ledger need not be asked.
    staged_earlier = [batch.raw.batch_id for batch in group if batch.staged_by != services.run_id]
    entries = batch_log.entries(db, staged_earlier) if staged_earlier else []
    entered = [entry for entry in entries if entry["models_digest"] == services.dbt.core_digest]
    altered = raw.altered_batches(db, entered)
    loaded = [(b["_batch_id"], b["staged_at"]) for b in entered if b["_batch_id"] not in altered]
    new = [b for b in group if (b.raw.batch_id, stored_time(b.staged_at)) not in loaded]
    if new:
        raw.replace(services, db, new)
        raw.take_newest_catalogue(services, db, new)
        batch_log.enter(db, new, services.stamp())
    return {batch.raw.day for batch in group if batch not in new}


def build_models(services: Services, db: Session, ids: list[str]) -> None:
    """Build the staging models. Leave unchanged views alone, so as to wait for no reader."""
    models = services.graph.models("transform")
    version = digest(
        services.dbt.core_digest, staged_columns(services.settings.source), services.dbt.variables()
    )
    others = [model for model in models if not model.is_plain_view]
    with services.warehouse.reading_before_dbt(db) as before:
        catalog = services.warehouse.catalog(before, sorted({model.schema for model in models}))
        meta = read_meta(before)
    are_current = (
        meta.get(VIEWS) == version
        and {(c.schema, c.table) for c in catalog} >= {(m.schema, m.alias) for m in models}
        # Replacing a table drops the views on it.
        and all(m.config.materialized in ("view", "incremental") for m in others)
    )
    if needed := others if are_current else models:
        try:
            services.build(needed, batch_ids=ids)
        except Problem as problem:
            if problem.cause != Cause.DBT or not (own := _replacements(models)):
                raise
            raise Problem(
                Cause.DBT, f"{problem} (in place of ours, your project has {own})"
            ) from None
    if not are_current:
        _refuse_undeclared_columns(services, db)
        set_meta(db, {VIEWS: version})
    services.warehouse.note_padded_ids(db, ids, meta)


def _replacements(models: list[Node]) -> str:
    return ", ".join(
        m.original_file_path for m in models if m.tagged_step and m.package_name != PACKAGE
    )


def _refuse_undeclared_columns(services: Services, db: Session) -> None:
    """Refuse a column that a model adds, since the load would silently leave it out."""
    for kind, model in PUBLISHED_AS.items():
        found = db.columns_of(db.sql(f"select * from {{staging}}.{model}"))
        # With the columns of extra fields that are no longer declared.
        declared = db.columns_of(db.sql(f"select * from {{raw}}.{kind}"))
        if extra := [name for name in found if name not in declared and not name.startswith("_")]:
            raise Problem(
                Cause.DBT,
                f"{model} has the column {', '.join(extra)}, which would not reach the facts. "
                "Declare it (docs/modelling.md, Add a column), or, if only staging needs it, "
                "start its name with an underscore",
            )
