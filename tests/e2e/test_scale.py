"""Large days, and replies that are too large."""

import os
import subprocess
import zlib
from decimal import Decimal

import duckdb
import pytest

from benchmarks.shop import SEED, serve
from orders_pipeline.demo.orders import orders_of
from orders_pipeline.demo.server import Reply
from tests.support.histories import CONSTANTS
from tests.support.home import BIN
from tests.support.marks import long, slow
from tests.support.orders import D1


@long
def test_100_000_orders_from_another_process_land_exactly_twice_over(pipeline):
    with serve(1, 100_000) as shop:
        pipeline.set(source__url=shop.url)
        totals, lines = set(), set()
        for order in orders_of(shop.days[0], 100_000, SEED):
            totals.add((order["order_id"], Decimal(order["total"])))
            lines.update(
                (order["order_id"], line["line_id"], Decimal(line["amount"]))
                for line in order["lines"]
            )
        for _ in range(2):
            pipeline.run(shop.days[0])
            for truth, query in (
                (totals, "order_id, total from marts.fct_orders"),
                (lines, "order_id, line_id, amount from marts.fct_order_lines"),
            ):
                rows = pipeline.rows(f"select {query}")
                assert len(rows) == len(truth) and set(rows) == truth


@slow
@pytest.mark.parametrize(
    ("unit", "megabytes", "refusal"),
    [(b" ", 1100, "64 MB"), (b"{},", 60, "5,000,000")],
)
def test_a_reply_that_would_fill_the_memory_is_refused_under_a_cap(
    pipeline, unit, megabytes, refusal
):
    packer = zlib.compressobj(1, wbits=31)
    chunks = [
        packer.compress(b'{"data":['),
        *(packer.compress(unit * (10**6 // len(unit))) for _ in range(megabytes)),
    ]
    body = b"".join(chunks) + packer.flush()
    pipeline.server.before = lambda request: Reply(200, body, (("Content-Encoding", "gzip"),))
    capped = [
        "sh",
        "-c",
        'ulimit -d 1000000; exec "$@"',
        "sh",
        BIN / "orders",
        "preview",
        "--date",
        D1,
    ]
    result = subprocess.run(capped, capture_output=True, text=True)
    assert result.returncode == 1 and refusal in result.stderr and "Traceback" not in result.stderr


@long
@pytest.mark.timeout(1500)
def test_a_history_of_six_million_rows_loads_in_under_one_and_a_half_gibibytes(pipeline):
    duckdb.execute("""copy (
        select n // 4 as order_id, timestamp '2026-01-01' + to_seconds(n // 4 * 4) as order_date,
            'S' || n % 997 as sku, 1 + n % 3 as quantity, (100 + n % 900) * 0.01 as unit_price
        from range(6000000) as numbers(n)
    ) to 'old.csv'""")
    pipeline.use_no_source()
    pipeline.set(source__history={"path": "old.csv", "fields": CONSTANTS})
    backfill = [BIN / "orders", "backfill", "--from", "2026-01-01", "--to", "2026-03-11"]
    _, status, usage = os.wait4(subprocess.Popen(backfill).pid, 0)
    assert status == 0 and usage.ru_maxrss < 1.5 * 2**20  # in KiB
    cents = sum((1 + n % 3) * (100 + n % 900) for n in range(6_000_000))
    assert pipeline.value("select sum(total_sales) * 100 from reporting.daily_sales") == cents
