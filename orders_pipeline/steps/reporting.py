"""Keep the schema that people read. Its views are built only when their SQL has changed."""

from datetime import date

from orders_pipeline.dbt.graph import Node
from orders_pipeline.dbt.parsing import digest
from orders_pipeline.dbt.results import raise_first_error
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.steps import ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.meta import REPORTING_SCHEMA, REPORTING_VIEWS, read_meta, set_meta

SETTING = "set schemas.reporting (ORDERS_SCHEMAS__REPORTING) to another name"


def reporting(context: Context, days: list[date]) -> Outcome:
    outcome, models = Outcome(), context.graph.models("reporting")
    with context.ready_warehouse.reading() as db:
        days = ledger.only_published(db, days, outcome)
        outdated = _outdated(context, db, models)
    if outdated and (days or not outcome.failed):
        _build(context, outdated, days)
    outcome.done = {day: {model.id: {} for model in models} for day in days}
    return outcome


def _version(context: Context) -> str:
    code = [model.raw_code for model in context.graph.models("reporting")]
    return digest(context.dbt.core_digest, code, context.dbt.variables())


def _outdated(context: Context, db: Session, models: list[Node]) -> list[Node]:
    """A project may have made tables of some. Replacing one drops the views on it."""
    present = {(schema, name) for schema, name, _ in _relations(db, models)}
    is_whole = all(
        (m.schema, m.alias) in present and m.config.materialized == "view" for m in models
    )
    return [] if is_whole and read_meta(db).get(REPORTING_VIEWS) == _version(context) else models


def _relations(db: Session, models: list[Node]) -> list[tuple[str, str, str | None]]:
    return db.tuples(
        """select nspname, relname, description from pg_catalog.pg_class
        join pg_catalog.pg_namespace on pg_namespace.oid = relnamespace
        left join pg_catalog.pg_description on objoid = pg_class.oid and objsubid = 0
        where nspname in {schemas}""",
        schemas={model.schema for model in models},
    )


def _build(context: Context, models: list[Node], days: list[date]) -> None:
    with context.warehouse.writing() as db:
        claim(context, db)
    with context.warehouse.writing() as db:
        try:
            raise_first_error(context.build(models, days=days))
        except Problem as problem:
            if "permission denied" not in str(problem):
                raise
            raise Problem(Cause.REPORTING, f"{problem}; grant that, or {SETTING}") from None
        set_meta(db, {REPORTING_VIEWS: _version(context)})


def claim(context: Context, db: Session) -> None:
    """dbt would replace anybody's table. Ours are known by `ops.meta`, or else by their comment."""
    schemas, models = context.settings.schemas, context.graph.models("reporting")
    if read_meta(db).get(REPORTING_SCHEMA) != schemas.reporting:
        wanted = {(model.schema, model.alias) for model in models}
        for schema, name, comment in _relations(db, models):
            if (schema, name) in wanted and f"from the schema {schemas.marts}." not in (
                comment or ""
            ):
                message = f"{schema}.{name} exists and was not created by this pipeline"
                raise Problem(Cause.REPORTING, f"{message}; {SETTING}")
        set_meta(db, {REPORTING_SCHEMA: schemas.reporting})
    if schemas.reporting not in db.column("select nspname from pg_catalog.pg_namespace"):
        try:
            db.run("create schema {name}", name=quote(schemas.reporting))
        except Problem as problem:
            if problem.transient:
                raise
            message = f"the schema {schemas.reporting} cannot be created ({problem})"
            raise Problem(Cause.REPORTING, f"{message}; have it created, or {SETTING}") from None
