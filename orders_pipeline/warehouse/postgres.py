"""Postgres, and what Redshift shares with it: the wire protocol and the lock table."""

import os
import threading
from collections.abc import Callable, Iterator, Sequence
from contextlib import closing, contextmanager, suppress
from pathlib import Path
from typing import IO, Any
from weakref import WeakSet

import psycopg2
from psycopg2.extensions import parse_dsn

from orders_pipeline.errors import Cause, Problem, UsageError
from orders_pipeline.lake import Lake
from orders_pipeline.schema import LOAD_STAMP, Column
from orders_pipeline.settings import Settings
from orders_pipeline.settings.values import LOOPBACK, reveal
from orders_pipeline.warehouse import faults
from orders_pipeline.warehouse.base import (
    Activity,
    Parquet,
    Session,
    Sql,
    Warehouse,
    names,
    quote,
)
from orders_pipeline.warehouse.duckdb import scratch_engine, stamped_rows, write_parquet
from orders_pipeline.warehouse.tables import Table

# SQLSTATE classes that a retry cannot mend: data, constraints, login, database, syntax or rights.
LASTING = ("22", "23", "28", "3D", "3F", "42", "25")
MOST_HELD = 1_000_000  # characters; Redshift takes no message over 16 MB
LOCK_PATIENCE = "15s"  # a change of columns that waits makes every later reader wait too
SHARED_VIEWS_LOCK = 0x7265706F7274
DBT_USER = "DBT_WAREHOUSE_USER"
DBT_PASSWORD = "DBT_ENV_SECRET_PASSWORD"  # dbt hides variables with this prefix from its logs
FILE_KEYS = ("sslrootcert", "sslcert", "sslkey")
DBT_KEYS = ("host", "dbname", "sslmode", *FILE_KEYS)


@contextmanager
def explaining(settings: Settings) -> Iterator[None]:
    try:
        yield
    except psycopg2.Error as error:
        # Only the headline: the detail lines can quote a customer's row.
        message = error.diag.message_primary or " ".join(str(error).split())
        if error.pgcode == "55P03":
            message += "; an open transaction has read a table whose columns must change"
        is_lasting = (error.pgcode or "").startswith(LASTING)
        known = faults.problem_of(settings, message)
        raise known or Problem(Cause.WAREHOUSE, message, transient=not is_lasting) from None


class PostgresSession(Session):
    """A statement whose answer nobody needs travels with the next that is asked."""

    def __init__(self, settings: Settings, connection: Any) -> None:
        super().__init__(settings)
        self.cursor = connection.cursor()
        self._is_postgres = settings.engine == "postgres"
        self._held: list[str] = []

    def run(self, template: str, /, **values: Any) -> None:
        self._held.append(self.sql(template, **values))
        if sum(map(len, self._held)) > MOST_HELD:
            self.flush()

    def flush(self) -> None:
        if self._held:
            self._send(self._held.pop())

    def _send(self, sql: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        statements, self._held = [*self._held, sql], []
        with explaining(self._settings):
            self.cursor.execute("\n;\n".join(statements))  # one may end in a comment
            if self.cursor.description is None:
                return [], []
            return [column.name for column in self.cursor.description], self.cursor.fetchall()

    def copy(self, statement: str, stream: IO[bytes]) -> None:
        statements, self._held = [*self._held, statement], []
        with explaining(self._settings):
            self.cursor.copy_expert("\n;\n".join(statements), stream, size=1 << 20)

    def _scalar(self, value: Any) -> str:
        return str(self.cursor.mogrify("%s", [value]).decode())

    def local_day(self, moment: str) -> Sql:
        if self._is_postgres:
            return super().local_day(moment)
        day = "cast(convert_timezone('UTC', {zone}, {moment}) as date)"
        return self.sql(day, zone=self._settings.timezone, moment=Sql(moment))

    def checksum(self, text: str) -> str:
        digits = f"substring(md5({text}), 1, 8)"
        as_bits = f"cast(cast('x' || {digits} as bit(32)) as bigint)"
        return as_bits if self._is_postgres else f"strtol({digits}, 16)"

    def among(self, column: str, query: str) -> Sql:
        # Given IN, the planner reads the whole table; given an array, it uses the index.
        return (
            Sql(f"{column} = any(array({query}))")
            if self._is_postgres
            else super().among(column, query)
        )

    def drop_index(self, table: Table, name: str) -> None:
        if self._is_postgres:
            self.run(Sql(f"drop index if exists {self._schemas[table.role]}.{quote(name)}"))

    def analyze(self, table: Sql, *columns: str) -> None:
        if self._is_postgres:  # Redshift analyzes by itself
            self.run(Sql(f"analyze {table} " + (f"({', '.join(columns)})" if columns else "")))


class Postgres(Warehouse):
    begin_reading = "begin isolation level repeatable read read only"
    # information_schema hides materialized views and tables that we may not read, and lists
    # each partition as a table.
    columns_view = """(select nspname as table_schema, relname as table_name,
            attname as column_name, attnum as ordinal_position,
            format_type(atttypid, atttypmod) as data_type,
            case when attnotnull then 'NO' else 'YES' end as is_nullable,
            null as character_maximum_length, null as numeric_precision, null as numeric_scale
        from pg_attribute
        join pg_class on pg_class.oid = attrelid
        join pg_namespace on pg_namespace.oid = relnamespace
        where relkind in ('r', 'p', 'v', 'm', 'f') and not relispartition
            and attnum > 0 and not attisdropped)"""
    # The lock's holder idles while dbt works. Bulk statements gain nothing from JIT, and a small
    # sample keeps ANALYZE from growing with the history.
    session_settings = (
        "set timezone = 'UTC'; set jit = off; set work_mem = '128MB'; set temp_buffers = '128MB'; "
        "set idle_in_transaction_session_timeout = 0; set client_connection_check_interval = 5000; "
        "set random_page_cost = 1.1; set default_statistics_target = 20"
    )

    def __init__(self, settings: Settings, say: Callable[[str], None]) -> None:
        super().__init__(settings, say)
        self._connections: WeakSet[Any] = WeakSet()

    def interrupt(self) -> None:
        for connection in list(self._connections):
            with suppress(psycopg2.Error):  # it has closed meanwhile
                connection.cancel()

    def address(self) -> dict[str, str]:
        url = reveal(self.settings.warehouse.url)
        with explaining(self.settings):
            given = parse_dsn("postgresql://" + url.partition("://")[2])
        for key in given.keys() & FILE_KEYS:  # dbt works in another folder
            given[key] = str(Path(given[key]).absolute()) if given[key] != "system" else "system"
        password = reveal(self.settings.warehouse.password)
        return self._defaults(given) | given | ({"password": password} if password else {})

    def _defaults(self, given: dict[str, str]) -> dict[str, str]:
        """Left to itself, the driver would go on in the clear with a server that declines TLS."""
        is_remote = self.settings.env == "prod" and given["host"] not in LOOPBACK
        if "sslrootcert" in given:
            return {"port": "5432", "sslmode": "verify-full"}
        is_verified = os.environ.get("PGSSLMODE", "").startswith("verify")
        return {"port": "5432"} | ({"sslmode": "require"} if is_remote and not is_verified else {})

    def login(self) -> dict[str, str]:
        return self.address()

    def location(self, lake: Lake) -> str:
        address = self.address()
        database = f"{address['host'].lower()}:{address['port']}/{address['dbname']}"
        return f"{database}, schema {self.settings.schemas.ops}"

    def describe(self) -> str:
        address = self.address()
        return f"{type(self).__name__} at {address['host']}:{address['port']}/{address['dbname']}"

    @contextmanager
    def _session(self, begin: str, timeout: float | None) -> Iterator[PostgresSession]:
        options: dict[str, Any] = {
            "connect_timeout": self.seconds_to_connect,
            "keepalives_idle": 60,
            "application_name": "orders-pipeline",
            "client_encoding": "UTF8",
            **self.login(),
        }
        with explaining(self.settings):
            connection = psycopg2.connect(**options)
        self._connections.add(connection)
        with closing(connection):
            connection.autocommit = True  # so that we say how each transaction begins
            db = PostgresSession(self.settings, connection)
            seconds = timeout or self.settings.warehouse.statement_timeout_seconds
            db.run(Sql(begin))
            db.run(Sql(f"{self.session_settings}; set statement_timeout = {int(seconds * 1000)}"))
            yield db

    @contextmanager
    def writing(self, *, lock: bool = True) -> Iterator[Session]:
        with self._session("begin", None) as db:
            if lock:
                notice = threading.Timer(1, self.say, ["Waiting for another run's write lock."])
                notice.start()
                try:  # first, because Redshift takes its snapshot at the first query
                    db.run("lock {ops}.write_lock")
                    db.flush()
                finally:
                    notice.cancel()
            yield db
            db.run("commit")
            db.flush()

    @contextmanager
    def reading(self, timeout: float | None = None) -> Iterator[Session]:
        with self._session(self.begin_reading, timeout) as db:
            yield db

    def query(self, text: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """The text is only ever a value, which Postgres opens as a cursor: so one query."""
        opener = """do $$ declare answer refcursor := 'answer';
            begin open answer for execute current_setting('orders.query'); end $$"""
        with self.reading() as db:
            db.run("select set_config('orders.query', {text}, true)", text=text)
            try:
                db.run(opener)
                db.flush()
            except Problem as problem:
                if "multi-query" in str(problem):
                    raise UsageError("give one statement") from None
                if "as cursor" in str(problem):
                    raise Problem(Cause.WAREHOUSE, f"the session is read-only: {problem}") from None
                raise
            return db.result("fetch all from answer")

    def give_way_to_readers(self, db: Session) -> None:
        db.run(Sql(f"set local lock_timeout = '{LOCK_PATIENCE}'"))

    def lock_shared_views(self, db: Session) -> None:
        db.run("select pg_advisory_xact_lock({key})", key=SHARED_VIEWS_LOCK)
        self.give_way_to_readers(db)

    def create_statements(self, db: Session, table: Table) -> list[str]:
        indexes = [(table.key, table.unique), (table.scanned_by, False)]
        return super().create_statements(db, table) + [
            f"create {'unique' if unique else ''} index on {db.name(table)} ({quote(*columns)})"
            for columns, unique in indexes
            if columns
        ]

    def load_parquet(
        self, db: Session, table: Table, lake: Lake, files: Parquet, stamp: list[Any]
    ) -> None:
        assert isinstance(db, PostgresSession)
        columns = files.shared_with(table)
        copy = f"copy {db.name(table)} ({names([*columns, *LOAD_STAMP])}) from stdin (format csv)"
        with scratch_engine(self.settings) as (scratch, folder):
            for file in files.files:
                rows = stamped_rows(scratch, columns, [lake.local_copy(file.key, folder)], stamp)
                csv = folder / "rows.csv"
                scratch.run("copy ({rows}) to {csv} (header false)", rows=rows, csv=csv)
                with csv.open("rb") as stream:
                    db.copy(copy, stream)

    def unload_parquet(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake, target: Path
    ) -> None:
        assert isinstance(db, PostgresSession)
        with scratch_engine(self.settings) as (scratch, folder):
            with (folder / "rows.csv").open("wb") as stream:
                db.copy(f"copy ({query}) to stdout (format csv)", stream)
            rows = scratch.sql(
                """select * from read_csv({csv}, columns = {types}, header = false,
                    auto_detect = false, allow_quoted_nulls = false, new_line = '\\n',
                    quote = '"', escape = '"')""",
                csv=folder / "rows.csv",
                types=Sql({column.name: column.sql_type for column in columns}),
            )
            write_parquet(scratch, rows, target)

    @contextmanager
    def in_duckdb(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake
    ) -> Iterator[tuple[Session, Sql]]:
        with scratch_engine(self.settings) as (scratch, folder):
            self.unload_parquet(db, query, columns, lake, file := folder / "rows.parquet")
            rows = "select * from read_parquet({file}, hive_partitioning = 0)"
            yield scratch, scratch.sql(rows, file=file)

    def dbt_target(self) -> dict[str, Any]:
        address = self.address()
        return {
            "type": self.settings.engine,
            **{key: address[key] for key in DBT_KEYS if key in address},
            "port": int(address["port"]),
            "user": f"{{{{ env_var('{DBT_USER}', '') }}}}",
            "password": f"{{{{ env_var('{DBT_PASSWORD}', '') }}}}",
            "threads": 4,
        }

    def dbt_variables(self) -> dict[str, str]:
        login = self.login()
        timeout = int(self.settings.warehouse.statement_timeout_seconds * 1000)
        return {
            DBT_USER: login.get("user", ""),
            DBT_PASSWORD: login.get("password", ""),
            "PGOPTIONS": f"-c statement_timeout={timeout} -c lock_timeout={LOCK_PATIENCE} "
            "-c jit=off -c work_mem=128MB",
        } | ({"PGHOSTADDR": login["hostaddr"]} if "hostaddr" in login else {})

    def lacking_rights(self, db: Session) -> list[str]:
        wanted = {*dict(self.settings.schemas).values(), self.settings.reporting_schema}
        user, database, may_create, may_use_temp = db.tuples(
            """select current_user, current_database(),
                has_database_privilege(current_database(), 'create'),
                has_database_privilege(current_database(), 'temp')"""
        )[0]
        usable = dict(
            db.tuples(
                """select nspname, has_schema_privilege(nspname, 'usage')
                    and has_schema_privilege(nspname, 'create')
                from pg_catalog.pg_namespace where nspname in {wanted}""",
                wanted=wanted,
            )
        )
        absent = [] if may_create else sorted(wanted - usable.keys())
        closed = sorted(name for name, is_usable in usable.items() if not is_usable)
        return [
            *[f"grant temporary on database {quote(database)} to {quote(user)}"]
            * (not may_use_temp),
            *(f"create schema {quote(name)} authorization {quote(user)}" for name in absent),
            *(f"grant usage, create on schema {quote(name)} to {quote(user)}" for name in closed),
        ]

    def readers(self, db: Session) -> list[Sql]:
        names = db.column(
            """select distinct pg_get_userbyid(grantee)
            from pg_default_acl join pg_namespace on pg_namespace.oid = defaclnamespace,
                aclexplode(defaclacl)
            where nspname = {schema} and pg_get_userbyid(defaclrole) = current_user
                and defaclobjtype = 'r' and privilege_type = 'SELECT' and grantee <> 0""",
            schema=self.settings.reporting_schema,
        )
        return sorted(map(quote, names))

    def select_grants(self, db: Session, schema: str) -> set[tuple[str, str]]:
        rows = db.tuples(
            """select case when grantee <> 0 then pg_get_userbyid(grantee) end, relname
            from pg_class join pg_namespace on pg_namespace.oid = relnamespace, aclexplode(relacl)
            where nspname = {schema} and privilege_type = 'SELECT'""",
            schema=schema,
        )
        return {(quote(role) if role else "public", table) for role, table in rows}

    def disk_share(self, db: Session) -> float | None:
        """Postgres cannot see its disk, so the settings must give its size."""
        size = self.settings.warehouse.disk_gigabytes
        return (
            db.value("select pg_database_size(current_database())") / size / 1e9 if size else None
        )

    def activity(self, db: Session) -> list[Activity]:
        rows = db.tuples(
            """select pid, coalesce(extract(epoch from now() - xact_start), 0),
                pid in (select unnest(pg_blocking_pids(pid)) from pg_stat_activity)
            from pg_stat_activity
            where datname = current_database() and pid <> pg_backend_pid()"""
        )
        return [Activity(pid, float(seconds), blocking) for pid, seconds, blocking in rows]
