"""Backfill a real year through the `rest` source: python -m benchmarks.online_retail FILE.csv.gz

FILE is the UCI Online Retail data set, one row per invoice line. Datasette serves it.
"""

import csv
import gzip
import json
import sqlite3
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import duckdb

from benchmarks.contenders import PEERS, Ours, install
from benchmarks.timing import time_command

CONFIG = PEERS.parents[1] / "docs/examples/datasette.yaml"


def build_database(source: Path, target: Path) -> None:
    invoices: dict[str, tuple[dict[str, str], list[dict[str, str]]]] = {}
    with gzip.open(source, "rt", newline="") as file:
        for row in csv.DictReader(file):
            item = {
                "stock_code": row["StockCode"],
                "description": row["Description"],
                "quantity": row["Quantity"],
                "unit_price": row["UnitPrice"],
            }
            invoices.setdefault(row["InvoiceNo"], (row, []))[1].append(item)
    rows = (
        (
            no,
            row["InvoiceDate"],
            row["CustomerID"].removesuffix(".0"),
            row["Country"],
            json.dumps(items),
        )
        for no, (row, items) in invoices.items()
    )
    with sqlite3.connect(target) as db:
        db.executescript(
            """create table invoices (invoice_no text primary key, invoice_date text,
                customer_id text, country text, items text);
            create index by_date on invoices (invoice_date)"""
        )
        db.executemany("insert into invoices values (?, ?, ?, ?, ?)", rows)


def main() -> None:
    with tempfile.TemporaryDirectory() as folder:
        ours = Ours(Path(folder))
        build_database(Path(sys.argv[1]), database := ours.home / "retail.db")
        serve = [install("datasette") / "datasette", "--port", "8001", "--immutable", database]
        with subprocess.Popen(
            serve, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL
        ) as server:
            try:
                time.sleep(3)
                env = ours.environment("http://127.0.0.1:8001") | {"ORDERS_CONFIG": str(CONFIG)}
                orders = Path(sys.executable).with_name("orders")
                year = ["--from", "2010-12-01", "--to", "2011-12-09"]
                timing = time_command([orders, "backfill", *year], env, ours.home)
                deep = time_command([orders, "reconcile", *year, "--deep"], env, ours.home)
            finally:
                server.kill()
        with duckdb.connect(ours.home / "warehouse.duckdb", read_only=True) as db:
            print(
                db.sql(
                    """select count(*) as orders, sum(total) as gbp,
                        (select count(*) from marts.fct_order_lines) as lines,
                        (select count(*) from ops.quarantine) as quarantined,
                        (select count(*) from ops.loads) as days_published,
                        (select count(*) from ops.batches where verdict <> 'passed') as blocked
                    from marts.fct_orders"""
                )
            )
        print(f"backfill {timing.seconds:.1f} s, {timing.peak_bytes / 2**20:.0f} MiB")
        print(f"reconcile --deep {deep.seconds:.1f} s: {deep.output.splitlines()[-1]}")


if __name__ == "__main__":
    main()
