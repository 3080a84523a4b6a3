"""Compare what a warehouse holds with what this release declares."""

from dataclasses import dataclass
from functools import cached_property

from orders_pipeline.core.errors import Cause, Problem
from orders_pipeline.core.settings import Settings
from orders_pipeline.storage.warehouse.base import Session, Warehouse, names
from orders_pipeline.storage.warehouse.tables import KNOWN_COLUMNS, META, Table, Tables
from orders_pipeline.storage.warehouse.version_1 import is_in_version_1

VERSION = 5  # of the warehouse's format; each has its migration
Place = tuple[str, str]  # schema and name


def fixed_settings(settings: Settings) -> dict[str, str]:
    """Return the settings that the stored rows depend on."""
    schemas = {f"schemas.{role}": name for role, name in settings.schemas.with_tables.items()}
    return {"timezone": settings.timezone, **schemas}


@dataclass(frozen=True)
class Survey:
    """This is what the warehouse holds now, beside what this release declares."""

    tables: Tables
    existing: dict[Place, dict[str, str]]  # each table's columns, with their types
    meta: dict[str, str]
    known: set[tuple[str, str]]  # every table and column that has ever been created

    @property
    def is_set_up(self) -> bool:
        return "version" in self.meta

    @property
    def is_current(self) -> bool:
        return self.meta.get("version") == str(VERSION)

    @property
    def has_digests(self) -> bool:
        """Say whether the ledger has each day's digest and load number, as since version 2."""
        return int(self.meta.get("version", 0)) >= 2

    @cached_property
    def absent(self) -> dict[Table, list[str]]:
        """Return the declared columns that are not there, whether they are new or lost."""
        found = {
            table: [c.name for c in table.columns if c.name not in self.existing.get(place, {})]
            for place, table in self.tables.by_place.items()
        }
        return {table: columns for table, columns in found.items() if columns}

    @property
    def lost(self) -> list[str]:
        """Return the tables and columns that existed, and are gone."""
        names = []
        for place, table in self.tables.by_place.items():
            gone = [name for name in self.absent.get(table, ()) if self._existed(table, name)]
            if gone and place not in self.existing:
                names.append(".".join(place))
            else:
                names += [".".join((*place, name)) for name in gone]
        return names

    def _existed(self, table: Table, column: str) -> bool:
        if not self.is_set_up:
            return False
        if self.meta["version"] == "1":
            return is_in_version_1(self.tables, table, column)
        return not self.known or (table.name, column) in self.known


def survey(warehouse: Warehouse, db: Session) -> Survey:
    """Read the catalog and `ops.meta`. Refuse a newer format, or settings that do not fit."""
    settings = warehouse.settings
    existing: dict[Place, dict[str, str]] = {}
    for column in warehouse.catalog(db, list(settings.schemas.with_tables.values())):
        existing.setdefault((column.schema, column.table), {})[column.name] = column.type

    def is_whole(table: Table) -> bool:
        stored = existing.get((settings.schemas.ops, table.name), {})
        return stored.keys() == {column.name for column in table.columns}

    pairs = [
        db.sql(
            "select cast({of} as varchar(32)), {pair} from {table}",
            of=t.name,
            pair=names(t.columns),
            table=db.name(t),
        )
        for t in (META, KNOWN_COLUMNS)
        if is_whole(t)
    ]
    rows = db.all_of(pairs) if pairs else []
    meta = {name: setting for table, name, setting in rows if table == META.name}
    if int(meta.get("version", 0)) > VERSION:
        raise Problem(
            Cause.SETTINGS,
            f"the warehouse has schema version {meta['version']} and this release knows "
            f"up to {VERSION}; upgrade orders-pipeline",
        )
    for name, wanted in fixed_settings(settings).items():
        if meta.get(name, wanted) != wanted:
            raise Problem(
                Cause.SETTINGS,
                f"this warehouse was built with {name} = {meta[name]}, not {wanted}; "
                "set it back, or give the schemas new names and a new lake, and backfill",
            )
    known = {(name, column) for table, name, column in rows if table == KNOWN_COLUMNS.name}
    return Survey(Tables(settings), existing, meta, known)
