"""Redshift, provisioned or Serverless. Data moves through S3, never through this process."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from orders_pipeline.errors import Cause, Problem, UsageError, keep_secret
from orders_pipeline.lake import Lake
from orders_pipeline.schema import LOAD_STAMP, Column
from orders_pipeline.warehouse.base import Activity, Parquet, Session, Sql, Warehouse, names, quote
from orders_pipeline.warehouse.duckdb import scratch_engine, write_parquet
from orders_pipeline.warehouse.postgres import Postgres
from orders_pipeline.warehouse.tables import Table

T = TypeVar("T")
CONFLICT = "Serializable isolation violation"  # error 1023
CONFLICT_TRIES = 4


class Redshift(Postgres):
    defaults = (("port", "5439"), ("sslmode", "require"))
    session_settings = "set timezone = 'UTC'"
    columns_view = "svv_columns"  # information_schema leaves out late-binding views

    @property
    def bills_by_use(self) -> bool:
        """Whether this is Serverless."""
        host = self.address()["host"]
        return bool(self.settings.warehouse.workgroup) or ".redshift-serverless." in host

    def login(self) -> dict[str, str]:
        """IAM passwords last minutes, so each connection fetches its own."""
        address, options = self.address(), self.settings.warehouse
        if "password" in address or not (options.workgroup or options.cluster_id):
            return address
        import boto3
        from botocore.exceptions import BotoCoreError, ClientError

        try:
            aws = boto3.Session()  # the default one is not safe across threads
            if options.workgroup:
                reply = aws.client("redshift-serverless").get_credentials(
                    workgroupName=options.workgroup, dbName=address["dbname"], durationSeconds=3600
                )
                user, password = reply["dbUser"], reply["dbPassword"]
            else:
                client = aws.client("redshift")
                request = {
                    "ClusterIdentifier": options.cluster_id,
                    "DbName": address["dbname"],
                    "DurationSeconds": 3600,
                }
                if "user" in address:
                    reply = client.get_cluster_credentials(DbUser=address["user"], **request)
                else:
                    reply = client.get_cluster_credentials_with_iam(**request)
                user, password = reply["DbUser"], reply["DbPassword"]
        except (BotoCoreError, ClientError) as error:
            message = f"IAM login to Redshift failed: {error}"
            raise Problem(Cause.WAREHOUSE, message, transient=True) from None
        return address | {"user": user, "password": keep_secret(password)}

    def write(self, work: Callable[[Session], T]) -> T:
        for attempt in range(1, CONFLICT_TRIES):
            try:
                return super().write(work)
            except Problem as problem:
                if CONFLICT not in str(problem):
                    raise
                self.say("Redshift aborted the transaction with error 1023; trying it again.")
                time.sleep(0.5 * attempt)
        return super().write(work)

    def query(self, text: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Amazon's driver prepares each statement, so it must be one; as a cursor, a query."""
        import redshift_connector

        login = self.login()
        mode = login["sslmode"]
        try:
            with redshift_connector.connect(
                host=login["host"],
                port=int(login["port"]),
                database=login["dbname"],
                user=login.get("user"),
                password=login.get("password"),
                ssl=mode not in ("disable", "allow"),
                sslmode="verify-full" if mode == "verify-full" else "verify-ca",
                timeout=int(self.settings.warehouse.statement_timeout_seconds) or 1,
            ) as connection:
                cursor, rows = connection.cursor(), list[tuple[Any, ...]]()
                cursor.execute(f"declare answer cursor for {text}")
                while page := cursor.execute("fetch forward 1000 from answer").fetchall():
                    rows += map(tuple, page)
                return [column[0] for column in cursor.description], rows
        except redshift_connector.error.Error as error:
            detail = error.args[0] if error.args else ""
            message = detail.get("M", "") if isinstance(detail, dict) else str(error)
            if "prepared statement" in message:
                raise UsageError("give one statement") from None
            hint = "; the session is read-only, and takes only a query" * ("syntax" in message)
            raise Problem(Cause.WAREHOUSE, message + hint) from None

    def give_way_to_readers(self, db: Session) -> None:
        """Redshift has no lock timeout."""

    def lock_shared_views(self, db: Session) -> None:
        """It has no such lock. Of two sessions that collide, it aborts one, which is retried."""

    def replace_view(
        self, db: Session, name: Sql, query: Sql, comment: str, columns: Mapping[str, str]
    ) -> None:
        """Late-binding, as the views below it are. Such a view takes no comments on columns."""
        super().replace_view(db, name, Sql(f"{query} with no schema binding"), comment, {})

    def create_statements(self, db: Session, table: Table) -> list[str]:
        (create,) = Warehouse.create_statements(self, db, table)
        spread = f" diststyle key distkey ({quote(*table.key)})" if table.key else ""
        order = f" sortkey ({quote(*table.scanned_by)})" if table.scanned_by else ""
        return [create + spread + order]

    @property
    def _role(self) -> str:
        role = self.settings.warehouse.iam_role
        return Sql(role) if role == "default" else role

    def load_parquet(
        self, db: Session, table: Table, lake: Lake, files: Parquet, stamp: list[Any]
    ) -> None:
        # A manifest, because FROM is a prefix and would match strays. Columns go by position.
        entries = [
            {"url": lake.url(file.key), "mandatory": True, "meta": {"content_length": file.size}}
            for file in files.files
        ]
        manifest = f"scratch/{uuid4().hex}.manifest"
        lake.write(manifest, json.dumps({"entries": entries}).encode())
        columns = files.shared_with(table)
        definition = ", ".join(f"{quote(name)} {kind}" for name, kind in files.columns.items())
        try:
            db.run(Sql(f"create temp table orders_copied ({definition})"))
            db.run(
                "copy orders_copied from {url} iam_role {role} format as parquet manifest",
                url=lake.url(manifest),
                role=self._role,
            )
        finally:
            lake.delete([manifest])
        db.run(
            "insert into {table} ({all}) select {copied}, {load_id}, {load_ts} from orders_copied",
            table=db.name(table),
            all=names([*columns, *LOAD_STAMP]),
            copied=names(columns),
            load_id=stamp[0],
            load_ts=stamp[1],
        )
        db.run("drop table orders_copied")

    def unload_parquet(
        self, db: Session, query: Sql, columns: Sequence[Column], lake: Lake, target: Path
    ) -> None:
        """UNLOAD writes several files, or none for no rows; they are joined into one on disk."""
        prefix = f"scratch/{uuid4().hex}"
        db.run(
            "unload ({query}) to {url} iam_role {role} format as parquet",
            query=str(query),  # no longer Sql, so it is quoted: UNLOAD takes a string
            url=lake.url(f"{prefix}/part_"),
            role=self._role,
        )
        parts = lake.keys(prefix)
        with scratch_engine(self.settings) as (scratch, folder):
            paths = ", ".join(scratch.literal(lake.local_copy(key, folder)) for key in parts)
            typed = ", ".join(
                f"cast({quote(c.name) if parts else 'null'} as {c.sql_type}) as {quote(c.name)}"
                for c in columns
            )
            rows = f"from read_parquet([{paths}], hive_partitioning = 0)" if parts else "limit 0"
            write_parquet(scratch, Sql(f"select {typed} {rows}"), target)
        lake.delete(parts)

    def dbt_target(self) -> dict[str, Any]:
        target = super().dbt_target()
        kept = {key: value for key, value in target.items() if key == "sslmode" or key[:3] != "ssl"}
        # The driver has no statement timeout, but applies this one to every read of its socket.
        timeout = int(self.settings.warehouse.statement_timeout_seconds) or 1
        return kept | {"connect_timeout": timeout}

    def disk_share(self, db: Session) -> float | None:
        if self.bills_by_use:
            return None
        share = db.value("select max(1.0 * used / capacity) from stv_node_storage_capacity")
        return None if share is None else float(share)

    def activity(self, db: Session) -> list[Activity]:
        rows = db.tuples(
            """select pid, max(datediff(second, txn_start, getdate())),
                max(case when granted and relation in
                    (select relation from svv_transactions where not granted) then 1 else 0 end)
            from svv_transactions where pid <> pg_backend_pid() group by pid"""
        )
        return [Activity(pid, float(seconds), bool(blocking)) for pid, seconds, blocking in rows]

    def rpu_seconds(self, db: Session, start: datetime, end: datetime) -> float | None:
        if not self.bills_by_use:
            return None
        charged = db.value(
            """select sum(charged_seconds) from sys_serverless_usage
            where end_time > {start} and start_time < {end}""",
            start=start,
            end=end,
        )
        return None if charged is None else float(charged)
