"""Time each feature on a shop, and on one ten times its size: python -m benchmarks.features"""

import time
from pathlib import Path

from benchmarks.others import pipeline_on, show
from benchmarks.shop import ServedShop, serve
from tests.servers.dagster import running_dagster
from tests.support.pipeline import Pipeline

DAYS, SIZES = 45, (700, 7_000)
AS_A_FILE = """copy (
    select order_id, status, currency, order_date::timestamptz as order_date, total, customer_id,
        refunded, sku, name, quantity, unit_price, amount
    from marts.fct_orders join marts.fct_order_lines using (order_id)
) to 'history.csv'"""


def commands(shop: ServedShop, pipeline: Pipeline) -> None:
    first, last = shop.days[0], shop.days[-1]
    every_day = ("--from", first, "--to", last)
    show("backfill", "backfill", *every_day)
    show("one day again", "run", "--date", last)
    show("status", "status", *every_day)
    show("preview", "preview", "--date", last)
    show("verify of a day", "verify", "--date", last)
    show("reconcile", "reconcile", *every_day)
    show("reconcile --deep", "reconcile", "--deep", *every_day)
    for view in ("daily_sales", "product_sales", "cohorts"):
        show(f"all of {view}", "sql", f"select * from reporting.{view}")
    for command in ("dashboard", "sweep", "metrics"):
        show(command, command)
    customer = pipeline.value("select mode(customer_id) from marts.fct_orders")
    show("erase", "erase", "--customer", customer, "--reason", "timing", "--yes")
    pipeline.lose_warehouse()
    show("restore", "restore")


def history(shop: ServedShop, file: Path) -> None:
    with pipeline_on(shop.url) as pipeline:
        pipeline.set(source__history={"path": str(file), "before": "2026-06-01"})
        show("backfill from a CSV file", "backfill", "--from", shop.days[0], "--to", shop.days[-1])


def in_the_ui(shop: ServedShop) -> None:
    with (
        pipeline_on(shop.url) as pipeline,
        running_dagster(pipeline.folder, ("orders", "dev")) as dagster,
    ):
        time.sleep(15)  # the daemon's own start-up
        started = time.time()
        dagster.launch(str(shop.days[0]), str(shop.days[-1]))
        run = dagster.finished_runs(2)[0]
        print(f"backfill from the UI: {run['status']}, {run['endTime'] - started:.1f} s")


def main() -> None:
    for size in SIZES:
        print(f"\n{DAYS} days of {size:,}", flush=True)
        with serve(DAYS, size, edited=True) as shop:
            with pipeline_on(shop.url) as pipeline:
                commands(shop, pipeline)
                pipeline.execute(AS_A_FILE)
                history(shop, pipeline.folder / "history.csv")
            in_the_ui(shop)


if __name__ == "__main__":
    main()
