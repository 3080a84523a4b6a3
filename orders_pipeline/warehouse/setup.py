"""Create the pipeline's tables, migrate them forward, and refuse what is not ours."""

import time
from collections.abc import Callable, Iterable

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.settings import Settings
from orders_pipeline.warehouse.base import Session, Sql, Warehouse, quote
from orders_pipeline.warehouse.tables import META, PROGRESS, Tables

# MIGRATIONS[n] takes a warehouse from version n + 1 to the next. New columns need no entry.
MIGRATIONS: list[Callable[[Session], None]] = []


TYPE_NAMES = {
    "text": ("varchar", "character"),
    "decimal": ("decimal", "numeric"),
    "integer": ("bigint",),
}


def version() -> int:
    return len(MIGRATIONS) + 1


def _identity(settings: Settings) -> dict[str, str]:
    """Settings that the stored rows depend on."""
    schemas = {f"schemas.{role}": name for role, name in settings.schemas}
    return {"timezone": settings.timezone, **schemas}


def _existing(warehouse: Warehouse, db: Session) -> dict[tuple[str, str], dict[str, str]]:
    """Each table's columns and their types."""
    found: dict[tuple[str, str], dict[str, str]] = {}
    for column in warehouse.catalog(db, [name for _, name in warehouse.settings.schemas]):
        found.setdefault((column.schema, column.table), {})[column.name] = column.type
    return found


def is_set_up(warehouse: Warehouse, db: Session) -> bool:
    """Whether our tables are there. Raises if this release or these settings must not use them."""
    settings = warehouse.settings
    ours = {column.name for column in META.columns}
    if _existing(warehouse, db).get((settings.schemas.ops, META.name), {}).keys() != ours:
        return False
    stored = dict(db.tuples("select name, setting from {ops}.meta"))
    if int(stored["version"]) > version():
        raise Problem(
            Cause.WAREHOUSE,
            f"the warehouse has schema version {stored['version']} and this release knows "
            f"up to {version()}; upgrade orders-pipeline",
        )
    for name, wanted in _identity(settings).items():
        if stored[name] != wanted:
            raise Problem(
                Cause.WAREHOUSE,
                f"this warehouse was built with {name} = {stored[name]}, not {wanted}; "
                "set it back, or give all five schemas new names and backfill",
            )
    return True


def _pending(warehouse: Warehouse, db: Session, models: Iterable[tuple[str, str]]) -> list[str]:
    settings = warehouse.settings
    existing = _existing(warehouse, db)
    tables = Tables(settings).by_place
    statements = []
    if not is_set_up(warehouse, db):
        if taken := sorted(existing.keys() & {*tables, *models}):
            raise Problem(
                Cause.WAREHOUSE,
                f"{'.'.join(taken[0])} exists and was not created by this pipeline; "
                "choose other names under `schemas`",
            )
        # Asked first, because even IF NOT EXISTS needs the right to create schemas.
        present = db.column("select nspname from pg_catalog.pg_namespace")
        missing = {name for _, name in settings.schemas} - set(present)
        statements += [f"create schema {quote(name)}" for name in sorted(missing)]
    for place, table in tables.items():
        if place not in existing:
            statements += warehouse.create_statements(db, table)
            continue
        for column in table.columns:
            stored = existing[place].get(column.name)
            if stored and not stored.startswith(TYPE_NAMES.get(column.kind, column.kind)):
                raise Problem(
                    Cause.WAREHOUSE,
                    f"{'.'.join(place)}.{column.name} is {stored} but is declared as "
                    f"{column.kind}; declare the new type under a new name",
                )
        statements += [
            f"alter table {db.name(table)} add column {quote(column.name)} {column.sql_type}"
            for column in table.columns
            if column.name not in existing[place]
        ]
    return statements


def _stored_version(db: Session) -> int:
    return int(db.value("select setting from {ops}.meta where name = 'version'"))


def prepare(warehouse: Warehouse, models: Iterable[tuple[str, str]] = ()) -> None:
    """Bring the warehouse up to this release. `models` are the relations that dbt will replace."""
    for last_try in (False, False, True):
        with warehouse.reading() as db:
            fresh = not is_set_up(warehouse, db)
            if not fresh and _stored_version(db) == version() and not _pending(warehouse, db, ()):
                return
        try:
            with warehouse.writing(lock=not fresh) as db:
                _upgrade(warehouse, db, models)
            return
        except Problem as problem:
            # There is no lock table yet, so two first runs can race to create it.
            if last_try or not any(s in str(problem) for s in ("already exists", "duplicate key")):
                raise
            time.sleep(1)


def _upgrade(warehouse: Warehouse, db: Session, models: Iterable[tuple[str, str]]) -> None:
    fresh = not is_set_up(warehouse, db)
    if not fresh:
        for migrate in MIGRATIONS[_stored_version(db) - 1 :]:
            migrate(db)
    for statement in _pending(warehouse, db, models):
        db.run(Sql(statement))
    if fresh:
        db.insert(PROGRESS, [{"step": step, "load_seq": 0} for step in ("report", "export")])
    db.run("delete from {ops}.meta")
    meta = {"version": str(version()), **_identity(warehouse.settings)}
    db.insert(META, [{"name": name, "setting": value} for name, value in meta.items()])
