"""Redshift, provisioned or Serverless. Data moves through S3, never through this process."""

import json
import time
from collections.abc import Callable, Mapping, Sequence
from datetime import datetime
from importlib.metadata import distribution
from pathlib import Path
from typing import Any, TypeVar
from uuid import uuid4

from orders_pipeline.core.environment import temporary_variables
from orders_pipeline.core.errors import Cause, Problem, UsageError, keep_secret
from orders_pipeline.core.schema import LOAD_STAMP, Column
from orders_pipeline.storage.lake import Lake
from orders_pipeline.storage.warehouse import faults
from orders_pipeline.storage.warehouse.base import Activity, Parquet, Session, Sql, names, quote
from orders_pipeline.storage.warehouse.duckdb import scratch_engine, write_parquet
from orders_pipeline.storage.warehouse.meta import PADDED_IDS, note_count, read_meta
from orders_pipeline.storage.warehouse.server import Server, ServerSession
from orders_pipeline.storage.warehouse.tables import Table

T = TypeVar("T")
CONFLICT_TRIES = 4
AMAZONS_ROOTS = "redshift_connector/files/redshift-ca-bundle.crt"


def _is_wrongly_set_up(error: Exception) -> bool:
    """Decide whether AWS refused a login for a reason that no retry can mend."""
    from botocore.exceptions import ClientError, NoCredentialsError, NoRegionError

    if isinstance(error, ClientError):
        code = error.response["Error"].get("Code", "")
        return "AccessDenied" in code or "NotFound" in code  # each service has codes of its own
    return isinstance(error, NoCredentialsError | NoRegionError)


class RedshiftSession(ServerSession):
    def local_day(self, moment: str) -> Sql:
        day = "cast(convert_timezone('UTC', {zone}, {moment}) as date)"
        return self.sql(day, zone=self._settings.timezone, moment=Sql(moment))

    def checksum(self, text: str) -> str:
        return f"strtol(substring(md5({text}), 1, 8), 16)"


class Redshift(Server):
    session_class = RedshiftSession
    seconds_to_connect = 60  # Serverless may have to wake
    # READ ONLY refuses views for which Redshift needs a table of its own. Nothing is committed.
    begin_reading = "begin"
    session_settings = "set timezone = 'UTC'"
    columns_view = "svv_columns"  # information_schema leaves out late-binding views

    @property
    def bills_by_use(self) -> bool:
        """Say whether this is Serverless."""
        host = self.address()["host"]
        return bool(self.settings.warehouse.workgroup) or ".redshift-serverless." in host

    def _defaults(self, given: dict[str, str]) -> dict[str, str]:
        """Verify the server against the authorities that Amazon's driver ships."""
        defaults = {"port": "5439", "sslmode": "verify-full"}
        if given.get("sslmode", "verify-full").startswith("verify"):
            roots = distribution("redshift_connector").locate_file(AMAZONS_ROOTS)
            defaults["sslrootcert"] = str(roots)
        return defaults

    @property
    def _logs_in_by_iam(self) -> bool:
        options = self.settings.warehouse
        return "password" not in self.address() and bool(options.workgroup or options.cluster_id)

    def login(self) -> dict[str, str]:
        """Fetch an IAM password for each connection, since one lasts only minutes."""
        address, options = self.address(), self.settings.warehouse
        if not self._logs_in_by_iam:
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
            if _is_wrongly_set_up(error):
                mend = "check warehouse.cluster_id or .workgroup, and the pipeline's IAM role"
                raise Problem(Cause.SETTINGS, f"{message}; {mend}") from None
            raise Problem(Cause.WAREHOUSE, message, transient=True) from None
        return address | {"user": user, "password": keep_secret(password)}

    def write(self, work: Callable[[Session], T]) -> T:
        """Try the transaction again if Redshift aborts it for a conflict with another."""
        for attempt in range(1, CONFLICT_TRIES):
            try:
                return super().write(work)
            except faults.Conflict:
                self.say("Redshift aborted the transaction for a conflict; trying it again.")
                time.sleep(0.5 * attempt)
        return super().write(work)

    def note_padded_ids(self, db: Session, ids: list[str], meta: Mapping[str, str]) -> None:
        """Count the order ids that end in a blank. Until there is one, no two differ only in that.

        This spares `ids_differ_in_more_than_blanks` the stored ids, which are searched just once.
        """
        if meta.get(PADDED_IDS, "0") != "0":
            return
        known = "select order_id from {staging}.stg_orders where _batch_id in {ids}"
        if PADDED_IDS not in meta:
            known += """ union all select order_id from {marts}.fct_orders
                union all select order_id from {ops}.held_orders"""
        is_padded = "length(order_id || '.') > length(rtrim(order_id) || '.')"
        count = db.sql(f"select count(*) from ({known}) as known where {is_padded}", ids=ids)
        note_count(db, PADDED_IDS, count)

    def may_confuse_stored_ids(self, db: Session) -> bool:
        return read_meta(db).get(PADDED_IDS) != "0"

    def query(self, text: str) -> tuple[list[str], list[tuple[Any, ...]]]:
        """Open the text as a cursor through Amazon's driver, which takes only one statement."""
        import redshift_connector

        login = self.login()
        mode = login["sslmode"]
        try:
            with (
                temporary_variables(self._trusted),
                redshift_connector.connect(
                    host=login["host"],
                    port=int(login["port"]),
                    database=login["dbname"],
                    user=login.get("user"),
                    password=login.get("password"),
                    ssl=mode not in ("disable", "allow"),
                    sslmode="verify-full" if mode == "verify-full" else "verify-ca",
                    timeout=int(self.settings.warehouse.statement_timeout_seconds) or 1,
                ) as connection,
            ):
                cursor, rows = connection.cursor(), list[tuple[Any, ...]]()
                cursor.execute(f"declare answer cursor for {text}")
                while page := cursor.execute("fetch forward 1000 from answer").fetchall():
                    rows += map(tuple, page)
                return [column[0] for column in cursor.description], rows
        except redshift_connector.error.Error as error:
            message, sqlstate = str(error), faults.OUT_OF_SERVICE
            if error.args and isinstance(reply := error.args[0], dict):
                message, sqlstate = reply.get("M", ""), reply.get("C", "")
            if faults.SEVERAL_STATEMENTS.search(message):
                raise UsageError("give one statement") from None
            if sqlstate == faults.SYNTAX_ERROR:
                message += "; the session is read-only, and takes only a query"
            known = faults.problem_of(self.settings, message, sqlstate)
            raise known or Problem(Cause.WAREHOUSE, message) from None

    def replace_view(
        self, db: Session, name: Sql, query: Sql, comment: str, columns: Mapping[str, str]
    ) -> None:
        """Make it late-binding, like the views below it. Its columns then take no comments."""
        # Replacing it cannot change its columns. Nothing can be bound to it, so nothing else goes.
        db.run("drop view if exists {name} cascade", name=name)
        super().replace_view(db, name, Sql(f"{query} with no schema binding"), comment, {})

    def create_statements(self, db: Session, table: Table) -> list[str]:
        (create,) = super().create_statements(db, table)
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
            db.flush()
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
        """Join the files that UNLOAD writes into one. It writes none if there are no rows."""
        prefix = f"scratch/{uuid4().hex}"
        db.run(
            "unload ({query}) to {url} iam_role {role} format as parquet",
            query=str(query),  # no longer Sql, so it is quoted: UNLOAD takes a string
            url=lake.url(f"{prefix}/part_"),
            role=self._role,
        )
        db.flush()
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
        # The driver has no statement timeout, but applies this one to every read of its socket.
        timeout = int(self.settings.warehouse.statement_timeout_seconds) or 1
        # Its own retry reconnects, and repeats one statement without the transaction's others.
        return (
            super().dbt_target() | {"connect_timeout": timeout, "retries": 0} | self._dbt_iam_login
        )

    @property
    def _dbt_iam_login(self) -> dict[str, Any]:
        """Have dbt log in by IAM itself, since a password of ours could expire during a build."""
        address, options = self.address(), self.settings.warehouse
        if not self._logs_in_by_iam or address["sslmode"] == "disable":  # its IAM needs TLS
            return {}
        import boto3

        login = {"method": "iam_role", "region": boto3.Session().region_name}
        if options.workgroup:
            return login | {"is_serverless": True, "serverless_work_group": options.workgroup}
        if "user" in address:
            login |= {"method": "iam", "user": address["user"]}
        return login | {"cluster_id": options.cluster_id}

    def dbt_variables(self) -> dict[str, str]:
        return super().dbt_variables() | self._trusted

    @property
    def _trusted(self) -> dict[str, str]:
        """Name the authority through OpenSSL, since Amazon's driver takes no `sslrootcert`."""
        file = self.address().get("sslrootcert", "")
        return {"SSL_CERT_FILE": file} if file and not file.endswith(AMAZONS_ROOTS) else {}

    def lacking_rights(self, db: Session) -> list[str]:
        """Also ask for a default timeout, which alone reaches all of dbt's sessions."""
        query = "select usename, useconfig from pg_catalog.pg_user where usename = current_user"
        ((user, defaults),) = db.tuples(query)
        statements = super().lacking_rights(db)
        if "statement_timeout" not in str(defaults):
            limit = int(self.settings.warehouse.statement_timeout_seconds * 1000)
            statements.append(f"alter user {quote(user)} set statement_timeout to {limit}")
        return statements

    def readers(self, db: Session) -> list[Sql]:
        names = db.column(
            """select distinct grantee_name from svv_default_privileges
            where schema_name = {schema} and owner_name = current_user and grantee_type = 'role'
                and object_type = 'RELATION' and privilege_type = 'SELECT'""",
            schema=self.settings.reporting_schema,
        )
        return [Sql(f"role {quote(name)}") for name in sorted(names)]

    def select_grants(self, db: Session, schema: str) -> set[tuple[str, str]]:
        rows = db.tuples(
            """select identity_type, identity_name, relation_name from svv_relation_privileges
            where namespace_name = {schema} and identity_type in ('role', 'public')
                and privilege_type = 'SELECT'""",
            schema=schema,
        )
        return {(f"role {quote(n)}" if kind == "role" else kind, table) for kind, n, table in rows}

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
