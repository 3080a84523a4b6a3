"""Each loss is noticed, nothing is built on it, and `orders restore` undoes it."""

import shutil
from datetime import timedelta

import pytest

from orders_pipeline.days import utc_now
from orders_pipeline.lake import ledger
from orders_pipeline.steps.integrity import records
from tests.driver import D1, D2, D3, both_engines, day_plus, every_engine, order, orders

TABLES = (
    *("marts.fct_orders", "marts.fct_order_lines", "ops.held_orders", "ops.deleted_orders"),
    *("ops.quarantine", "ops.overrides", "ops.unresolved_orders"),
)


def stored(pipeline):
    """With the load stamps. A restored column comes last, so the order of columns is ignored."""
    queries = [f"select * from {table}" for table in TABLES if table != "ops.quarantine"]
    queries += [
        "select order_id, reason from ops.quarantine",
        "select customer_id, email from marts.dim_customers",
        "select sku from marts.dim_products",
    ]
    rows = [sorted(sorted(map(str, row)) for row in pipeline.rows(query)) for query in queries]
    return rows, pipeline.report(), [pipeline.exported(day, "*") for day in (D1, D2)]


def kinds(pipeline):
    return {a["kind"] for a in pipeline("sweep", "--json", expect=None).json["anomalies"]}


def late_refund(pipeline):
    pipeline.shop.put([order("A2", f"{D1}T02:02:00Z", f"{D3}T08:00:00Z", refunded="2.00")])


@pytest.fixture
def shop(pipeline):
    """Two days, with a refund across them, an order that waits, and one that is unusable."""
    pipeline.set(start_date=D1, schedule__sla_minutes=10**6)
    pipeline.shop.put([*orders(8), order("unusable", total="ten")])
    pipeline.run()
    pipeline.shop.put([order("A1", f"{D1}T01:01:00Z", f"{D2}T08:00:00Z", refunded="4.00")])
    pipeline.shop.put([*orders(3, D2, "B"), order("early", day_plus(D1, -3), f"{D2}T09:00:00Z")])
    pipeline.run(D2)
    return pipeline


@both_engines
def test_a_lost_table_or_column_stops_the_next_run_and_is_restored(shop):
    before = stored(shop)
    late_refund(shop)
    for loss in (
        "alter table marts.fct_orders drop column refunded cascade",
        "drop table marts.fct_orders cascade",
        "drop table ops.progress; drop table ops.loads cascade; drop table ops.quarantine; drop table marts.dim_products cascade",
    ):
        shop.execute(loss)
        found = kinds(shop)
        assert "damage" in found and ("schema-drift" in found or "column" not in loss)
        requests = len(shop.server.listings)
        refusal = shop.run(D3, expect=1).err
        assert "gone from the warehouse" in refusal and "orders restore" in refusal
        shop("restore")
        assert stored(shop) == before and len(shop.server.listings) == requests
    shop.run(D3)
    assert shop.report()[D1, "EUR"] == (8, 80, 6) and not kinds(shop)


@both_engines
def test_rows_that_were_changed_by_hand_are_found_on_any_day(shop, receivers):
    before = stored(shop)
    shop.execute(f"delete from marts.fct_order_lines where order_day = '{D1}'")
    shop.execute(f"update marts.sales_report set net = 0 where order_day = '{D2}'")
    shop.execute("delete from marts.dim_customers")
    shop.lake.write(f"exports/fct_orders/order_day={D2}/data.parquet", b"PAR1")
    found = shop("sweep", expect=1).out
    for words in (
        f"published for {D1}",
        "sales_report disagrees",
        "dim_customers",
        "exports disagree",
    ):
        assert words in found
    assert "orders restore" in receivers.events[0]["payload"]["custom_details"].__str__()
    assert "FAIL  ledger" in shop("verify", "--date", D1, expect=1).out

    late_refund(shop)
    assert "orders restore" in shop.run(D3, expect=1).err
    assert "orders restore" in shop.run(D1, "--from-step", "export", expect=1).err
    assert D1 in shop("restore", "--dry-run").out and kinds(shop)
    assert shop.launch("restore").success
    assert stored(shop) == before and "damage" not in kinds(shop)
    assert "Restored" not in shop("restore").out
    shop.run(D3)
    shop("notify")
    assert receivers.actions[-1] == "resolve"
    shop("verify", "--date", D1)


@both_engines
def test_a_repair_replaces_a_day_whose_orders_were_deleted(shop, receivers):
    lines = shop.exported(D2, "order_id, amount", "fct_order_lines")
    shop.execute(f"delete from marts.fct_orders where order_day = '{D2}'")
    shop("reconcile", "--from", D2, "--to", D2, "--repair")
    assert shop.exported(D2, "order_id, amount", "fct_order_lines") == lines and not kinds(shop)
    assert any("mended" in text for text in receivers.said())


@every_engine
def test_a_lost_warehouse_comes_back_as_published_and_not_as_last_fetched(shop):
    shop.shop.put([order("odd", D2, total="1.00")])
    shop.run(D2, expect=1)
    shop("override", "--date", D2, "--reason", "a test order")
    before = stored(shop)
    for n in range(8):
        shop.shop.delete(f"A{n}")
    shop.run(expect=1)  # the source has forgotten the day, and that is blocked

    shop.lose_warehouse()
    assert "orders restore" in shop.backfill(D1, D2, "--from-step", "stage", expect=1).err
    assert "orders restore" in shop("status", expect=1).out
    shop.lake.delete(shop.lake.keys(f"staged/day={D2}"))  # raw will do
    shop("restore")
    assert stored(shop) == before
    for day in (D1, D2):
        shop("verify", "--date", day)
    shop.run(D2)  # the override holds


def test_an_old_snapshot_is_noticed_and_caught_up(shop, receivers):
    file = shop.home / "warehouse.duckdb"
    snapshot = file.read_bytes()
    late_refund(shop)
    shop.shop.put([order("B0", f"{D2}T00:00:00Z", f"{D3}T08:00:00Z", status="shipped")])
    shop.backfill(D3, day_plus(D3, 1))
    before = stored(shop)
    file.write_bytes(snapshot)
    assert "the lake records loads of" in shop("sweep", expect=1).out and receivers.actions == [
        "trigger"
    ]
    assert "orders restore" in shop("doctor", expect=1).out
    shop("restore")
    assert stored(shop) == before and not kinds(shop) and receivers.actions[-1] == "resolve"


def test_a_day_that_the_lake_cannot_rebuild_is_left_alone_until_it_is_fetched_again(shop):
    shop.execute("delete from marts.fct_orders where order_id in ('A3', 'B0')")
    shop.lake.delete([*shop.lake.keys(f"raw/day={D1}"), *shop.lake.keys(f"staged/day={D1}")])
    for _ in range(2):
        assert f"orders run --date {D1}" in shop("restore", expect=1).err
    assert len(shop.ids()) == 7 + 3 and len(shop.exported(D1)) == 8
    assert shop.report()[D1, "EUR"] == (8, 80, 4)
    late_refund(shop)
    shop.run(D3)
    assert shop.report()[D1, "EUR"] == (8, 80, 4)
    shop.run()
    assert shop.report()[D1, "EUR"] == (8, 80, 6) and not kinds(shop)
    shop("restore")


@pytest.mark.parametrize(("area", "step"), [("raw", "stage"), ("staged", "transform")])
def test_a_lost_lake_file_fails_only_its_day_with_a_command_that_refetches(pipeline, area, step):
    dates = [day_plus(D1, n) for n in range(4)]
    pipeline.shop.put(order(day, day) for day in dates)
    pipeline.backfill(dates[0], dates[-1])
    for day, content in zip(dates, (None, b"", b"PAR1" + b"x" * 999 + b"PAR1"), strict=False):
        for key in (key for key in pipeline.lake.keys(f"{area}/day={day}") if "/orders-" in key):
            pipeline.lake.delete([key]) if content is None else pipeline.lake.write(key, content)
    told = pipeline.backfill(dates[0], dates[-1], "--from-step", step, expect=1)
    assert f"Published {dates[3]}" in told.out
    assert f"orders backfill --from {dates[0]} --to {dates[2]} --env" in told.err
    pipeline.backfill(dates[0], dates[2])


def test_the_lakes_record_catches_up_after_a_crash(pipeline, monkeypatch):
    def crash(lake, loads):
        raise KeyError("after the commit")

    pipeline.shop.put([*orders(2), order("B", D2)])
    with monkeypatch.context() as patched:
        patched.setattr(records, "write_loads", crash)
        pipeline.run(expect=1)
    assert pipeline.ids() == ["A0", "A1"] and not ledger.load_keys(pipeline.lake)
    pipeline.run(D2)
    pipeline.lose_warehouse()
    pipeline("restore")
    assert pipeline.ids() == ["A0", "A1", "B"]


def test_dagsters_database_can_be_lost(pipeline, receivers):
    pipeline.set(schedule__at=f"{utc_now() - timedelta(hours=3):%H:%M}")
    due = pipeline.due
    first, blocked = day_plus(due, -2), day_plus(due, -1)
    pipeline.set(start_date=first)
    pipeline.shop.put([order("A", first), order("bad", blocked, total="1.00"), order("C", due)])
    pipeline.backfill(first, due, expect=1)
    pipeline("notify")
    shutil.rmtree(pipeline.home / "dagster")

    for _ in range(3):
        (incident,) = pipeline("notify", "--json").json["incidents"]  # and the due day is not late
    assert (incident["cause"], incident["days"]) == ("F4", [blocked])
    pipeline("sweep", expect=None)
    assert (
        pipeline.green_days("marts/fct_orders")
        == pipeline.green_days("lake/exports")
        == {first, due}
    )
    assert "failure" in pipeline("logs", "--date", blocked).out
    pipeline("verify", "--date", due)

    pipeline("override", "--date", blocked, "--reason", "r")
    pipeline("notify")
    assert len(receivers.threads) == 1 and "Resolved" in receivers.said()[-1]


@both_engines
def test_other_edits_by_hand_are_noticed_and_undone(shop):
    before = stored(shop)
    for edit in (
        "alter table marts.fct_orders drop column order_day cascade",
        "update marts.fct_orders set order_day = null where order_id = 'A2'",
        "update marts.fct_orders set order_id = 'A9' where order_id = 'A2'",
        "update marts.fct_orders set updated_at = '2026-12-01' where order_id = 'A2'",
        "delete from ops.published_quarantine",
        f"update marts.sales_report set order_day = '{D3}' where order_day = '{D2}'",
        "update marts.sales_report set quarantined_orders = 0",
    ):
        shop.execute(edit)
        assert "damage" in kinds(shop), edit
        shop("restore")
        assert stored(shop) == before, edit


def test_a_batch_that_has_lost_rows_in_raw_is_not_published(shop):
    shop.execute("delete from raw.order_lines")
    assert "--from-step transform" in shop.run(D1, "--from-step", "load", expect=1).err
    shop.run(D1, "--from-step", "transform")
    assert len(shop.ids("marts.fct_order_lines")) == 11


def test_a_damaged_record_is_written_again_or_costs_its_day(shop):
    key = ledger.load_key(*ledger.load_keys(shop.lake)[-1])
    shop.lake.write(key, b"")
    assert "cannot be read" in shop("sweep", expect=1).out
    shop("restore")
    assert not kinds(shop)

    shop.lake.write(key, b"")
    shop.lose_warehouse()
    for _ in range(2):
        assert f"orders run --date {D2}" in shop("restore", expect=1).err
    shop.run(D2)
    shop("restore")
    assert shop.report() == {(D1, "EUR"): (8, 80, 4), (D2, "EUR"): (3, 30, 0)}


def test_a_lost_day_is_sound_again_once_it_adds_up(shop):
    shop.lake.delete([*shop.lake.keys(f"raw/day={D1}"), *shop.lake.keys(f"staged/day={D1}")])
    for total, status in ((11, 1), (10, 0)):
        shop.execute(f"update marts.fct_orders set total = {total} where order_id = 'A3'")
        shop("restore", expect=status)
