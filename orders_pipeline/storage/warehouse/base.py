"""What the pipeline asks of an engine."""

from abc import ABC, abstractmethod
from collections.abc import Callable, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager, nullcontext
from dataclasses import dataclass
from datetime import UTC, datetime
from pathlib import Path
from typing import Any, TypeVar

from orders_pipeline.core.errors import Problem
from orders_pipeline.core.schema import DIMENSION_NAMES, Column
from orders_pipeline.core.settings import Settings
from orders_pipeline.storage.lake import Lake
from orders_pipeline.storage.lake.batches import StagedFile
from orders_pipeline.storage.warehouse.tables import Table

T = TypeVar("T")
Row = dict[str, Any]
Comments = dict[tuple[str, str], str]  # by schema and name


class Sql(str):
    """Mark text as SQL, so that it is not quoted as a value."""


def quote(*names: str) -> Sql:
    return Sql(".".join('"' + name.replace('"', '""') + '"' for name in names))


def names(columns: Iterable[Column], prefix: str = "") -> Sql:
    return Sql(", ".join(prefix + quote(column.name) for column in columns))


def stored_time(moment: datetime) -> datetime:
    """Return a time as it is stored: in UTC, without a zone."""
    return moment.astimezone(UTC).replace(tzinfo=None)


def _storable(value: Any) -> Any:
    if isinstance(value, datetime) and value.tzinfo:
        return stored_time(value)
    return value.replace("\0", "") if isinstance(value, str) else value


def _fitted(value: Any, column: Column) -> Any:
    if isinstance(value, str):
        value = value.encode(errors="replace")[: column.width].decode(errors="ignore")
    return _storable(value)


class Session(ABC):
    """Run the statements of one transaction.

    In a statement, `{marts}` is that schema, and `{x}` is the value of x as a literal. Longer
    statements are files, which `templates.py` renders.
    """

    def __init__(self, settings: Settings) -> None:
        self._temps: set[str] = set()
        self.turn_to(settings)

    def turn_to(self, settings: Settings) -> None:
        """Use this shop's schemas and zone from now on."""
        self._settings = settings
        self.schemas = {role: quote(name) for role, name in settings.schemas}

    @abstractmethod
    def _send(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]: ...

    @abstractmethod
    def _scalar(self, value: Any) -> str: ...

    def literal(self, value: Any) -> str:
        if isinstance(value, Sql):
            return value
        if isinstance(value, list | tuple | set):
            return "(" + (", ".join(map(self.literal, value)) or "null") + ")"
        return self._scalar(_storable(value))

    def sql(self, template: str, /, **values: Any) -> Sql:
        if isinstance(template, Sql):
            return template
        literals = {name: self.literal(value) for name, value in values.items()}
        return Sql(template.format(**self.schemas, **literals))

    def run(self, template: str, /, **values: Any) -> None:
        self._send(self.sql(template, **values))

    def all_of(self, queries: Iterable[str]) -> list[tuple[Any, ...]]:
        """Return the rows of these queries, in one round trip."""
        return self.tuples(Sql(" union all ".join(queries)))

    def connect(self) -> object:
        """Connect now, on engines that would wait for the first statement."""
        return None

    def flush(self) -> None:  # noqa: B027
        """Send all that was `run` now, on engines that hold statements back."""

    def result(self, template: str, /, **values: Any) -> tuple[list[str], list[tuple[Any, ...]]]:
        return self._send(self.sql(template, **values))

    def tuples(self, template: str, /, **values: Any) -> list[tuple[Any, ...]]:
        return self.result(template, **values)[1]

    def rows(self, template: str, /, **values: Any) -> list[Row]:
        columns, rows = self.result(template, **values)
        return [dict(zip(columns, row, strict=True)) for row in rows]

    def column(self, template: str, /, **values: Any) -> list[Any]:
        return [row[0] for row in self.tuples(template, **values)]

    def value(self, template: str, /, **values: Any) -> Any:
        return next(iter(self.column(template, **values)), None)

    def columns_of(self, query: Sql) -> list[str]:
        return self.result("select * from ({query}) as listed limit 0", query=query)[0]

    @abstractmethod
    def comments(self, schemas: set[str]) -> Comments:
        """Return each table and view of these schemas with its comment, which may be empty."""

    def insert(self, table: Table, rows: Sequence[Row]) -> None:
        if rows:
            self._append(table, [[_fitted(r.get(c.name), c) for c in table.columns] for r in rows])

    def _append(self, table: Table, rows: list[list[Any]]) -> None:
        for start in range(0, len(rows), 1000):
            self.run(
                "insert into {table} ({columns}) values {rows}",
                table=self.name(table),
                columns=names(table.columns),
                rows=Sql(", ".join(map(self.literal, rows[start : start + 1000]))),
            )

    def name(self, table: Table) -> Sql:
        return Sql(f"{self.schemas[table.role]}.{quote(table.name)}")

    def temp(self, name: str, template: str, /, **values: Any) -> None:
        if name in self._temps:  # else the name could find someone's permanent table
            self.run(Sql(f"drop table {name}"))
        self._temps.add(name)
        self.run(Sql(f"create temp table {name} as {self.sql(template, **values)}"))
        self.analyze(Sql(name))

    def local_day(self, moment: str) -> Sql:
        """Return SQL for the day of a stored time, in the shop's zone."""
        day = "cast(timezone({zone}, timezone('UTC', {moment})) as date)"
        return self.sql(day, zone=self._settings.timezone, moment=Sql(moment))

    @abstractmethod
    def checksum(self, text: str) -> str:
        """Return SQL for the first 32 bits of a text's MD5, which every engine agrees on."""

    def among(self, column: str, query: str) -> Sql:
        """Return a condition that finds a day's worth of keys in a table that holds years."""
        return Sql(f"{column} in ({query})")

    def joining_in_bulk(self) -> AbstractContextManager[None]:
        """Tell a planner that each side of these joins is a whole batch, the largest first."""
        return nullcontext()

    def drop_index(self, table: Table, name: str) -> None:  # noqa: B027
        """Drop an index if it exists, on engines that have them."""

    def analyze(self, table: Sql, *columns: str) -> None:  # noqa: B027
        """Tell the planner of fresh rows, on engines that need telling."""


@dataclass(frozen=True)
class Parquet:
    """Name files with the same columns, which may be those of an older declaration."""

    files: list[StagedFile]
    columns: dict[str, str]  # each name with its SQL type

    def shared_with(self, table: Table) -> list[Column]:
        """Return the columns to load. A dimension and an extra field may share only their name."""
        return [
            column
            for column in table.unstamped
            if column.name in self.columns
            and (column.name not in DIMENSION_NAMES or self.columns[column.name] == column.sql_type)
        ]


@dataclass(frozen=True)
class CatalogColumn:
    schema: str
    table: str
    name: str
    type: str
    nullable: bool


@dataclass(frozen=True)
class Activity:
    pid: int
    seconds: float
    blocking: bool


class Warehouse(ABC):
    columns_view = "information_schema.columns"
    parallel_reads = 4
    seconds_to_connect = 10

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        self.settings, self.say = settings, say
        self.is_prepared = False

    def interrupt(self) -> None:  # noqa: B027
        """Cancel the statements that would not hear a signal. Another thread calls this."""

    @abstractmethod
    def writing(self, *, lock: bool = True) -> AbstractContextManager[Session]:
        """Open a session that holds the one write lock, and commit on leaving.

        A caller that asks for no lock must change none of the pipeline's tables.
        """

    @abstractmethod
    def reading(self, timeout: float | None = None) -> AbstractContextManager[Session]:
        """Open a session that the engine itself keeps from writing."""

    def probe(self) -> Problem | None:
        """Ask the warehouse a trivial question, and return the problem if it cannot answer."""
        try:
            with self.reading() as db:
                db.value("select 1")
        except Problem as problem:
            return problem
        return None

    def reading_before_dbt(self, db: Session) -> AbstractContextManager[Session]:
        """Give the holder of the write lock a session to read with before it calls dbt.

        Its own would lock dbt out of DuckDB, and on Redshift would not see what dbt then writes.
        """
        return self.reading()

    def write(self, work: Callable[[Session], T]) -> T:
        with self.writing() as db:
            return work(db)

    @abstractmethod
    def load_parquet(
        self, db: Session, table: Table, lake: Lake, files: Parquet, stamp: list[Any]
    ) -> None:
        """Append the files, with the load stamp. Columns that they lack are null."""

    @abstractmethod
    def unload_parquet(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake, target: Path
    ) -> None:
        """Write the query's rows to one local Parquet file, without holding them in memory."""

    @abstractmethod
    def in_duckdb(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake
    ) -> AbstractContextManager[tuple[Session, Sql]]:
        """Open a session of DuckDB's, with a query that gives the same rows there."""

    @abstractmethod
    def dbt_target(self) -> dict[str, Any]:
        """Return the target of dbt's profile. It is written to disk, so it holds no secret."""

    def dbt_variables(self) -> dict[str, str]:
        """Return the environment variables that the target refers to."""
        return {}

    @abstractmethod
    def query(self, text: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Run a user's query. The engine keeps it to one statement, which can change nothing."""

    def note_padded_ids(self, db: Session, ids: list[str], meta: Mapping[str, str]) -> None:  # noqa: B027
        """Note if an order id of these batches ends in a blank, on engines that ignore those."""

    def may_confuse_stored_ids(self, db: Session) -> bool:
        """Say whether a stored order could have an id that the engine takes for another."""
        return False

    def give_way_to_readers(self, db: Session) -> None:  # noqa: B027
        """Make a change of columns fail soon, rather than queue behind a reader."""

    def also_lock(self, db: Session) -> None:  # noqa: B027
        """Take the write lock of the shop that the session has turned to, if each has its own.

        Do so before the session's first query.
        """

    def lock_shared_views(self, db: Session) -> None:  # noqa: B027
        """Keep others from replacing the shared views until the commit, where the engine can."""

    def holding_models_lock(self, schema: str) -> AbstractContextManager[object]:
        """Hold the lock in that `ops` schema. On DuckDB, dbt keeps the whole file to itself."""
        return nullcontext()

    def replace_view(
        self, db: Session, name: Sql, query: Sql, comment: str, columns: Mapping[str, str]
    ) -> None:
        self._define_view(db, name, query)
        db.run("comment on view {name} is {text}", name=name, text=comment)
        comments = (
            db.sql(
                "comment on column {name}.{column} is {text}", name=name, column=quote(c), text=t
            )
            for c, t in columns.items()
        )
        if statements := "; ".join(comments):
            db.run(Sql(statements))

    def _define_view(self, db: Session, name: Sql, query: Sql) -> None:
        db.run("create or replace view {name} as {query}", name=name, query=query)

    def patiently(self, attempt: Callable[[], T]) -> T:
        """Run something that opens its own connection, waiting where the engine would not."""
        return attempt()

    @abstractmethod
    def describe(self) -> str: ...

    @abstractmethod
    def location(self, lake: Lake) -> str:
        """Return the address by which that lake knows this warehouse."""

    def create_statements(self, db: Session, table: Table) -> list[str]:
        columns = ", ".join(f"{quote(c.name)} {c.sql_type}" for c in table.columns)
        return [f"create table {db.name(table)} ({columns})"]

    def catalog(self, db: Session, schemas: Sequence[str]) -> list[CatalogColumn]:
        rows = db.tuples(
            """select table_schema, table_name, column_name, data_type, is_nullable,
                character_maximum_length, numeric_precision, numeric_scale
            from {view} as every_column where table_schema in {schemas}
            order by table_schema, table_name, ordinal_position""",
            view=Sql(self.columns_view),
            schemas=schemas,
        )
        found = []
        for schema, table, name, kind, nullable, length, precision, scale in rows:
            size = f"({precision},{scale})" if kind == "numeric" and precision else ""
            kind = kind.lower() + (f"({length})" if length else size)
            found.append(CatalogColumn(schema, table, name, kind, nullable == "YES"))
        return found

    def lacking_rights(self, db: Session) -> list[str]:
        """Return the statements that an administrator has yet to run for the pipeline's user."""
        return []

    def readers(self, db: Session) -> list[Sql]:
        """Return the roles that get every new view in `reporting`, as GRANT names them."""
        return []

    def select_grants(self, db: Session, schema: str) -> set[tuple[str, str]]:
        """Return each role, as GRANT names it, with each table of the schema that it may read."""
        return set()

    def disk_share(self, db: Session) -> float | None:
        """Return how full the disk is, where the engine can tell."""
        return None

    def activity(self, db: Session) -> list[Activity]:
        """Return other sessions' open transactions."""
        return []

    @property
    def bills_by_use(self) -> bool:
        return False

    def rpu_seconds(self, db: Session, start: datetime, end: datetime) -> float | None:
        """Return the compute that was billed in the period, on engines that bill by use."""
        return None
