"""A pipeline in a folder, driven through the `orders` command as a user would."""

import io
import json
import os
import shutil
import subprocess
import sys
from contextlib import closing, contextmanager, redirect_stderr, redirect_stdout
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal
from pathlib import Path

import dagster as dg
import duckdb
import psycopg2
import pytest

from orders_pipeline import cli
from orders_pipeline.days import utc_now
from orders_pipeline.defs.factory import build_definitions
from orders_pipeline.lake import open_lake
from orders_pipeline.local.instance import open_instance
from orders_pipeline.runs.tags import for_days
from orders_pipeline.settings import load_settings, load_shops
from orders_pipeline.warehouse import Sql, open_warehouse

ROOT = Path(__file__).parent.parent
BIN = Path(sys.executable).parent
D1, D2, D3 = "2026-07-05", "2026-07-06", "2026-07-07"
QUIET = {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}
every_engine = pytest.mark.parametrize("engine", ["duckdb", "postgres", "redshift"])
both_engines = pytest.mark.parametrize("engine", ["duckdb", "postgres"])


def day_plus(day, days):
    return str(date.fromisoformat(str(day)) + timedelta(days=days))


def order(order_id, placed=f"{D1}T10:00:00Z", updated=None, amounts=("10.00",), **fields):
    placed = placed if "T" in str(placed) else f"{placed}T10:00:00Z"
    total = str(sum(map(Decimal, amounts), Decimal(0)))
    lines = [
        {
            "line_id": str(n),
            "sku": "MUG-01",
            "name": "Mug",
            "quantity": 1,
            "unit_price": a,
            "amount": a,
        }
        for n, a in enumerate(amounts, start=1)
    ]
    customer = {
        "customer_id": "C7",
        "email": "c7@example.com",
        "name": "Zoë Müller",
        "country": "DE",
    }
    return {
        "order_id": str(order_id),
        "customer": customer,
        "status": "paid",
        "currency": "EUR",
        "order_date": placed,
        "updated_at": updated or placed,
        **dict.fromkeys(("discount", "tax", "shipping", "refunded"), "0.00"),
        "subtotal": total,
        "total": total,
        "lines": lines,
    } | fields


def orders(count, day=D1, prefix="A"):
    return [order(f"{prefix}{n}", f"{day}T{n % 24:02}:{n % 60:02}:00Z") for n in range(count)]


@dataclass
class Result:
    status: int
    out: str
    err: str

    @property
    def text(self):
        return self.out + self.err

    @property
    def json(self):
        return json.loads(self.out)


class Pipeline:
    def __init__(self, folder, server=None):
        self.folder, self.server, self.direct_url = folder, server, None
        self.home = folder / ".orders"
        self.set(retries__max=0, retries__delay_seconds=0, source__backoff_seconds=0.001)
        if server:
            self.shop = server.shop
            self.set(
                source__url=server.url,
                source__client_id="demo",
                source__client_secret="demo-secret",
            )

    def set(self, **values):
        for name, value in values.items():
            os.environ.pop(f"ORDERS_{name.upper()}", None)
            if value is not None:
                text = json.dumps(value) if isinstance(value, dict) else str(value)
                os.environ[f"ORDERS_{name.upper()}"] = text

    def use_s3(self, aws):
        os.environ.update(aws.env)
        self.set(lake__url=f"s3://{aws.create_bucket()}/orders")

    def own_dbt_project(self):
        self.set(dbt_project=shutil.copytree(ROOT / "dbt_project", self.folder / "project"))
        return self.folder / "project"

    def add_to_dbt(self, files):
        """To a project that `orders init --dbt` starts."""
        project = self.folder / "dbt_project"
        if not project.exists():
            self("init", "--dbt")
        for name, text in files.items():
            (project / name).parent.mkdir(parents=True, exist_ok=True)
            (project / name).write_text(text)
        return project

    @property
    def definitions(self):
        return build_definitions(*load_shops())

    def materialize(self, *keys, days=(D1,), job=None):
        """As the UI's button does. Returns the result."""
        job = job or self.definitions.resolve_implicit_global_asset_job_def()
        with self.instance() as instance:
            return job.execute_in_process(
                QUIET,
                instance,
                tags=for_days([date.fromisoformat(day) for day in days]),
                asset_selection=[dg.AssetKey.from_user_string(key) for key in keys] or None,
                raise_on_error=False,
            )

    def launch(self, job, **config):
        """As the launchpad does."""
        ops = {"ops": {job: {"config": config}}} if config else {}
        with self.instance() as instance:
            found = self.definitions.resolve_job_def(job)
            return found.execute_in_process(QUIET | ops, instance, raise_on_error=False)

    def green_days(self, key):
        with self.instance() as instance:
            return instance.get_materialized_partitions(dg.AssetKey.from_user_string(key))

    @property
    def settings(self):
        return load_settings()

    @property
    def due(self):
        return str(self.settings.due_day(utc_now()))

    @property
    def lake(self):
        return open_lake(self.settings)

    @contextmanager
    def instance(self):
        instance = open_instance(self.settings)  # not entered: Dagster's test contexts do that
        try:
            yield instance
        finally:
            instance.dispose()

    def __call__(self, *args, expect=0):
        with redirect_stdout(io.StringIO()) as out, redirect_stderr(io.StringIO()) as err:
            status = cli.invoke([str(arg) for arg in args])
        result = Result(status, out.getvalue(), err.getvalue())
        assert expect in (None, status), f"exit {status}\n{result.text}"
        assert "Traceback" not in result.text
        return result

    def run(self, day=D1, *args, expect=0):
        return self("run", "--date", day, *args, expect=expect)

    def backfill(self, first, last, *args, expect=0):
        return self("backfill", "--from", first, "--to", last, *args, expect=expect)

    def spawn(self, *args):
        line = [BIN / "orders", *map(str, args)]
        return subprocess.Popen(line, stdout=subprocess.PIPE, stderr=subprocess.STDOUT, text=True)

    def rows(self, query):
        with open_warehouse(self.settings).reading() as db:
            return db.tuples(Sql(query))

    def value(self, query):
        return self.rows(query)[0][0]

    def ids(self, table="marts.fct_orders"):
        return sorted(row[0] for row in self.rows(f"select order_id from {table}"))

    def report(self):
        rows = self.rows(
            "select order_day, currency, orders, gross, refunded from marts.sales_report"
        )
        return {(str(day), currency): tuple(rest) for day, currency, *rest in rows}

    def daily(self, *columns):
        rows = self.rows(f"select day, currency, {', '.join(columns)} from reporting.daily_sales")
        return {
            (str(day), currency): tuple(rest) if rest[1:] else rest[0]
            for day, currency, *rest in rows
        }

    def exported(self, day, columns="order_id", table="fct_orders"):
        key = f"exports/{table}/order_day={day}/data.parquet"
        file = self.lake.local_copy(key, self.folder)
        with duckdb.connect() as db:
            return sorted(db.execute(f"select {columns} from '{file}'").fetchall())

    def states(self):
        days = self("status", "--json", expect=None).json["days"]
        return {day["day"]: day["state"] for day in days if day["state"] != "missing"}

    @contextmanager
    def connection(self):
        """As someone else with rights on the warehouse."""
        self.home.mkdir(exist_ok=True)
        if not self.direct_url:
            with duckdb.connect(self.home / "warehouse.duckdb") as connection:
                yield connection
            return
        with closing(psycopg2.connect(self.direct_url)) as connection:
            connection.autocommit = True
            yield connection.cursor()

    def lose_warehouse(self):
        if self.direct_url:
            roles = ("raw", "staging", "marts", "ops", "audit", "reporting")
            schemas = [shop + role for shop in ("", "main_", "us_", "eu_") for role in roles]
            self.execute(f"drop schema if exists {', '.join(schemas)}, other cascade")
        else:
            (self.home / "warehouse.duckdb").unlink()

    def execute(self, sql):
        with self.connection() as db:
            db.execute(sql)
