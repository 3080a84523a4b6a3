"""Postgres. Data moves through this process, as CSV."""

import os
from collections.abc import Iterator, Sequence
from contextlib import AbstractContextManager, contextmanager, nullcontext
from pathlib import Path
from typing import IO, Any
from uuid import uuid4

from orders_pipeline.core.errors import Cause, Problem, UsageError
from orders_pipeline.core.schema import LOAD_STAMP, Column
from orders_pipeline.core.settings.values import LOOPBACK
from orders_pipeline.storage.lake import Lake
from orders_pipeline.storage.warehouse import faults
from orders_pipeline.storage.warehouse.base import Activity, Parquet, Session, Sql, names, quote
from orders_pipeline.storage.warehouse.duckdb import scratch_engine, stamped_rows, write_parquet
from orders_pipeline.storage.warehouse.server import FILE_KEYS, Server, ServerSession, explaining
from orders_pipeline.storage.warehouse.tables import Table

LOCK_PATIENCE = "15s"  # a change of columns that waits makes every later reader wait too
SHARED_VIEWS_LOCK = 0x7265706F7274


class PostgresSession(ServerSession):
    def copy(self, statement: str, stream: IO[bytes]) -> None:
        with explaining(self._settings):
            self.cursor.copy_expert(self._after_those_held(statement), stream, size=1 << 20)

    def checksum(self, text: str) -> str:
        return f"cast(cast('x' || substring(md5({text}), 1, 8) as bit(32)) as bigint)"

    def among(self, column: str, query: str) -> Sql:
        # Given IN, the planner reads the whole table; given an array, it uses the index.
        return Sql(f"{column} = any(array({query}))")

    @contextmanager
    def joining_in_bulk(self) -> Iterator[None]:
        """Turn nested loops off. Taking a batch for one row, Postgres would scan once for each."""
        self.run("set local enable_nestloop = off")
        yield
        self.run("set local enable_nestloop = default")

    def drop_index(self, table: Table, name: str) -> None:
        self.run(Sql(f"drop index if exists {self.schemas[table.role]}.{quote(name)}"))

    def analyze(self, table: Sql, *columns: str) -> None:
        listed = f"({', '.join(columns)})" if columns else ""
        self.run(Sql(f"analyze {table} {listed}"))


class Postgres(Server):
    session_class = PostgresSession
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

    def _defaults(self, given: dict[str, str]) -> dict[str, str]:
        """Insist on TLS where it matters. The driver would go on in the clear if it is declined."""
        defaults = {"port": "5432"}
        is_remote = self.settings.env == "prod" and given["host"] not in LOOPBACK
        is_verified = os.environ.get("PGSSLMODE", "").startswith("verify")
        if "sslrootcert" in given:
            defaults["sslmode"] = "verify-full"
        elif is_remote and not is_verified:
            defaults["sslmode"] = "require"
        return defaults

    def query(self, text: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Pass the text as a value and open it as a cursor, so it can only be one query."""
        opener = """do $$ declare answer refcursor := 'answer';
            begin open answer for execute current_setting('orders.query'); end $$"""
        with self.reading() as db:
            db.run("select set_config('orders.query', {text}, true)", text=text)
            try:
                db.run(opener)
                db.flush()
            except Problem as problem:
                if faults.SEVERAL_STATEMENTS.search(str(problem)):
                    raise UsageError("give one statement") from None
                if faults.NOT_A_QUERY.search(str(problem)):
                    raise Problem(Cause.WAREHOUSE, f"the session is read-only: {problem}") from None
                raise
            return db.result("fetch all from answer")

    def reading_before_dbt(self, db: Session) -> AbstractContextManager[Session]:
        return nullcontext(db)

    def give_way_to_readers(self, db: Session) -> None:
        db.run(Sql(f"set local lock_timeout = '{LOCK_PATIENCE}'"))

    def lock_shared_views(self, db: Session) -> None:
        db.run("select pg_advisory_xact_lock({key})", key=SHARED_VIEWS_LOCK)
        self.give_way_to_readers(db)

    def _define_view(self, db: Session, name: Sql, query: Sql) -> None:
        """Replace a view. If its columns no longer fit and others depend on it, it is renamed."""
        block = f"""begin
            create or replace view {name} as {query};
        exception when invalid_table_definition then
            begin
                drop view {name};
            exception when dependent_objects_still_exist then
                alter view {name} rename to view__replaced_{uuid4().hex[:8]};
            end;
            create view {name} as {query};
        end"""
        db.run("do {block}", block=block)

    def create_statements(self, db: Session, table: Table) -> list[str]:
        indexes = [(table.key, table.unique), (table.second_key, False), (table.scanned_by, False)]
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

    def dbt_target(self) -> dict[str, Any]:
        address = self.address()
        return super().dbt_target() | {key: address[key] for key in FILE_KEYS if key in address}

    def dbt_variables(self) -> dict[str, str]:
        variables = super().dbt_variables()
        timeout = int(self.settings.warehouse.statement_timeout_seconds * 1000)
        variables["PGOPTIONS"] = (
            f"-c statement_timeout={timeout} -c lock_timeout={LOCK_PATIENCE} "
            "-c jit=off -c work_mem=128MB"
        )
        if host_address := self.address().get("hostaddr"):
            variables["PGHOSTADDR"] = host_address
        return variables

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
        """Go by the disk's size in the settings, since Postgres cannot see it."""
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
