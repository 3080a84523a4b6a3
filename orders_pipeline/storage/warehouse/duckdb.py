"""DuckDB: the embedded warehouse, and the scratch engine that reads and writes Parquet."""

import fcntl
import os
import shutil
import threading
import time
from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import AbstractContextManager, closing, contextmanager, nullcontext, suppress
from datetime import date, datetime
from functools import partial
from pathlib import Path
from typing import Any, TypeVar

import duckdb

from orders_pipeline.core.errors import Cause, Problem, UsageError
from orders_pipeline.core.schema import LOAD_STAMP, Column
from orders_pipeline.core.settings import Settings
from orders_pipeline.storage.lake import Lake
from orders_pipeline.storage.lake.scratch import scratch_folder
from orders_pipeline.storage.warehouse.base import Comments, Parquet, Session, Sql, Warehouse, names
from orders_pipeline.storage.warehouse.faults import FILE_IS_HELD, corruption
from orders_pipeline.storage.warehouse.tables import Table

T = TypeVar("T")
Connection = duckdb.DuckDBPyConnection
CONFIG: dict[str, Any] = {"autoinstall_known_extensions": False}
SESSION = "set global timezone = 'UTC'; set enable_progress_bar = false"


class DuckDbSession(Session):
    """Connect at the first statement, which leaves the file free for dbt until then."""

    def __init__(
        self,
        settings: Settings,
        connect: Callable[[], Connection],
        cause: Cause = Cause.WAREHOUSE,
        timeout: float | None = None,
    ) -> None:
        super().__init__(settings)
        self._connect, self._cause, self._timeout = connect, cause, timeout
        self.connection: Connection | None = None

    def connect(self) -> Connection:
        with self._explaining():
            self.connection = self.connection or self._connect()
        return self.connection

    def _send(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        connection = self.connect()
        alarm = threading.Timer(self._timeout or 0, connection.interrupt)
        if self._timeout:
            alarm.start()
        try:
            with self._explaining():
                result = connection.execute(sql)
                return [column[0] for column in result.description or []], result.fetchall()
        finally:
            alarm.cancel()

    @contextmanager
    def _explaining(self) -> Iterator[None]:
        try:
            yield
        except duckdb.InterruptException:
            raise Problem(self._cause, f"the query timed out after {self._timeout:g} s") from None
        except duckdb.Error as error:
            said, passing = str(error).splitlines()[0], isinstance(error, duckdb.OperationalError)
            corrupt = corruption(self._settings, said)
            raise corrupt or Problem(self._cause, said, transient=passing) from None

    def _scalar(self, value: Any) -> str:
        if isinstance(value, date):
            return f"{'timestamp' if isinstance(value, datetime) else 'date'} '{value}'"
        if isinstance(value, str | Path):
            return "'" + str(value).replace("'", "''") + "'"
        return "null" if value is None else str(value)

    def checksum(self, text: str) -> str:
        return f"cast('0x' || left(md5({text}), 8) as bigint)"

    def comments(self, schemas: set[str]) -> Comments:
        """Ask DuckDB's own catalog. Its `pg_catalog` takes five times as long."""
        rows = self.tuples(
            """from (select schema_name, table_name, comment from duckdb_tables()
                union all select schema_name, view_name, comment from duckdb_views())
            where schema_name in {schemas}""",
            schemas=schemas,
        )
        return {(schema, name): comment or "" for schema, name, comment in rows}

    def _append(self, table: Table, rows: list[list[Any]]) -> None:
        """Pass the rows through Arrow as text. Parsing VALUES takes twenty times as long."""
        import pyarrow as pa  # commands that only read start faster without it

        texts = [
            pa.array([None if value is None else str(value) for value in column], pa.string())
            for column in zip(*rows, strict=True)
        ]
        self.register("new_rows", pa.table(texts, [column.name for column in table.columns]))
        self.run("insert into {table} by name from new_rows", table=self.name(table))

    def all_of(self, queries: Iterable[str]) -> list[tuple[Any, ...]]:
        """Run the queries one by one. A union would hold all their working memory at once."""
        return [row for query in queries for row in self.tuples(Sql(query))]

    @contextmanager
    def joining_in_bulk(self) -> Iterator[None]:
        """Turn join ordering off. DuckDB underrates NOT EXISTS, and would hash all its rows."""
        self.run("set disabled_optimizers = 'join_order,build_side_probe_side'")
        yield
        self.run("reset disabled_optimizers")

    def register(self, name: str, table: Any) -> None:
        """Let statements read an Arrow table under that name."""
        self.connect().register(name, table)

    def arrow(self, template: str, /, **values: Any) -> Any:
        """Return a query's rows as an Arrow table."""
        with self._explaining():
            return self.connect().sql(self.sql(template, **values)).to_arrow_table()

    def arrow_batches(self, size: int, template: str, /, **values: Any) -> Iterator[Any]:
        """Yield a query's rows as Arrow batches, without holding them all."""
        with self._explaining():
            result: Any = self.connect().sql(self.sql(template, **values))
            yield from result.to_arrow_reader(size)

    def sibling(self) -> "DuckDbSession":
        """Return a session for another thread, with temporary tables of its own."""
        return DuckDbSession(self._settings, self.connect().cursor, self._cause)

    def close(self) -> None:
        if self.connection:
            self.connection.close()


def memory_engine(settings: Settings, spills_to: Path | None = None) -> DuckDbSession:
    config = {**CONFIG, "temp_directory": str(spills_to or "")}
    return DuckDbSession(
        settings, lambda: duckdb.connect(config=config).execute(SESSION), Cause.LAKE
    )


@contextmanager
def scratch_engine(settings: Settings) -> Iterator[tuple[DuckDbSession, Path]]:
    with scratch_folder(settings) as folder, closing(memory_engine(settings, folder)) as db:
        yield db, folder


def stamped_rows(db: Session, columns: list[Column], paths: list[Path], stamp: list[Any]) -> Sql:
    return db.sql(
        """select {columns}, {load_id}, {load_ts}
        from read_parquet([{paths}], hive_partitioning = 0)""",
        columns=names(columns),
        load_id=stamp[0],
        load_ts=stamp[1],
        paths=Sql(", ".join(map(db.literal, paths))),
    )


def write_parquet(db: Session, query: Sql, target: Path) -> None:
    db.run("copy ({query}) to {target} (format parquet)", query=query, target=target)


class DuckDb(Warehouse):
    parallel_reads = 1
    # Starting one takes five times as long as attaching the file. Readers cannot do likewise: they
    # must share an engine, since closing a file ends all of its process's locks on it.
    _writing_engine: Connection | None = None

    @property
    def path(self) -> Path:
        return self.settings.duckdb_file

    def describe(self) -> str:
        return f"DuckDB at {self.path}"

    def location(self, lake: Lake) -> str:
        """Give the path relative to a folder lake, so that a home can be moved or copied."""
        if self.settings.lake_is_s3:
            return str(self.path)
        return f"{os.path.relpath(self.path, lake.url(''))} from the lake"

    def patiently(self, attempt: Callable[[], T], patience: float | None = None) -> T:
        """Keep trying while another process has the file open, since DuckDB does not wait."""
        patience = self.settings.warehouse.wait_seconds if patience is None else patience
        started, told = time.monotonic(), False
        while True:
            try:
                return attempt()
            except (BlockingIOError, duckdb.Error, Problem) as error:
                writer = isinstance(error, BlockingIOError)
                if not writer and not FILE_IS_HELD.search(str(error)):
                    raise
            holder = "another run is writing to it" if writer else "another process has it open"
            if (waited := time.monotonic() - started) > patience:
                message = f"gave up on {self.path} after {patience:g} s: {holder}"
                raise Problem(Cause.WAREHOUSE, message, transient=True)
            if waited > 0.5 and not told:
                self.say(f"Waiting for {self.path}: {holder}.")
                told = True
            time.sleep(0.05)

    def _open_to_read(self, before: str = "") -> Connection:
        exists = self.path.exists()
        connection = duckdb.connect(self.path if exists else ":memory:", exists, CONFIG)
        return connection.execute(f"{SESSION}; {before} begin read only")

    def query(self, text: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        sealed = "set enable_external_access = false; set lock_configuration = true;"
        db = DuckDbSession(
            self.settings, lambda: self.patiently(lambda: self._open_to_read(sealed))
        )
        with closing(db):
            with suppress(duckdb.ParserException):  # running it says so
                if len(duckdb.extract_statements(text)) != 1:
                    raise UsageError("give one statement")
            return db.result(Sql(text))

    @contextmanager
    def _engine_to_write(self) -> Iterator[Connection]:
        """Lend an engine, and keep it for the next write unless it has failed or spilled."""
        spills_to = Path(f"{self.path}.tmp")
        bulk = {
            "memory_limit": f"{self.settings.warehouse.memory_megabytes}MB",
            "temp_directory": str(spills_to),
            "preserve_insertion_order": False,
        }
        engine = self._writing_engine or duckdb.connect(config=CONFIG | bulk)
        self._writing_engine = None
        try:
            yield engine
            with suppress(duckdb.Error):  # what was committed is safe in the log
                engine.execute("detach database if exists warehouse")
                self._writing_engine = None if spills_to.exists() else engine
        finally:
            if not self._writing_engine:
                with suppress(duckdb.Error):
                    engine.close()

    def _open_to_write(self, engine: Connection) -> Connection:
        """Attach the file with small row groups, which let every core write."""
        path = str(self.path).replace("'", "''")
        attach = f"attach '{path}' as warehouse (row_group_size 32768); use warehouse"
        return engine.cursor().execute(f"{attach}; {SESSION}; begin")

    @contextmanager
    def writing(self, *, lock: bool = True) -> Iterator[Session]:
        self.settings.make_folder(self.path.parent)
        with self.path.with_suffix(".lock").open("a") as lock_file:
            self.patiently(lambda: fcntl.flock(lock_file, fcntl.LOCK_EX | fcntl.LOCK_NB))
            with self._engine_to_write() as engine:
                connect = partial(self.patiently, lambda: self._open_to_write(engine))
                with closing(DuckDbSession(self.settings, connect)) as db:
                    yield db
                    if db.connection:
                        db.run("commit")

    def reading(self, timeout: float | None = None) -> AbstractContextManager[Session]:
        connect = partial(self.patiently, self._open_to_read, timeout)
        return closing(DuckDbSession(self.settings, connect, timeout=timeout))

    def load_parquet(
        self, db: Session, table: Table, lake: Lake, files: Parquet, stamp: list[Any]
    ) -> None:
        with scratch_folder(self.settings) as folder:
            paths = [lake.local_copy(file.key, folder) for file in files.files]
            columns = files.shared_with(table)
            db.run(
                "insert into {table} ({columns}) {rows}",
                table=db.name(table),
                columns=names([*columns, *LOAD_STAMP]),
                rows=stamped_rows(db, columns, paths, stamp),
            )

    def unload_parquet(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake, target: Path
    ) -> None:
        write_parquet(db, query, target)

    def in_duckdb(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake
    ) -> AbstractContextManager[tuple[Session, Sql]]:
        return nullcontext((db, query))

    def dbt_target(self) -> dict[str, Any]:
        options = CONFIG | {"max_vacuum_tasks": 0}  # it would rewrite our row groups to its size
        return {"type": "duckdb", "path": str(self.path), "config_options": options, "threads": 1}

    def disk_share(self, db: Session) -> float | None:
        usage = shutil.disk_usage(next(path for path in self.path.parents if path.exists()))
        return usage.used / (usage.used + usage.free)
