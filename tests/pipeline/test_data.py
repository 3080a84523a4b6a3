"""The rules that keep the data right, where the engine makes no difference."""

import json
import time
from datetime import UTC, datetime, timedelta

import duckdb
import pytest

from orders_pipeline import schema
from orders_pipeline.demo.server import Reply
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.retention import prune
from tests.driver import D1, D2, D3, day_plus, order, orders


def on_page_two(request):
    return "cursor" in request.query


def test_an_order_edited_while_paging_lands_once(pipeline, server):
    server.shop.put(orders(6))
    pipeline.set(source__paging__size=2)
    edit = order("A0", f"{D1}T00:00:00Z", datetime.now(UTC).isoformat(), status="shipped")
    server.once(on_page_two, lambda: server.shop.put([edit]))
    pipeline.run()
    assert pipeline.ids() == [f"A{n}" for n in range(6)]
    assert pipeline.value("select status from marts.fct_orders where order_id = 'A0'") == "shipped"


def test_a_failed_page_is_retried_without_losing_the_older_orders(pipeline, server):
    server.shop.put(orders(6))
    in_order = server.shop._matching
    server.shop.page = lambda filters, after, limit: (
        (in_order(filters)[:-1], 6, False)
        if after
        else (in_order(filters)[-1:], len(in_order(filters)), len(in_order(filters)) > 1)
    )
    server.once(on_page_two, lambda: Reply(500, b"oops"))
    pipeline.set(source__attempts=1, retries__max=1)
    assert "extract will be retried" in pipeline.run().err
    assert len(pipeline.ids()) == 6


def test_a_batch_holds_what_was_placed_on_the_day_wherever_it_last_changed(pipeline):
    pipeline.shop.put(
        [
            order("before", D2, f"{D1}T23:59:00Z"),
            order("during", D2),
            order("after", D2, f"{D3}T01:00:00Z"),
            order("older", D1, f"{D2}T05:00:00Z"),
            order("unrelated", D1, f"{D3}T05:00:00Z"),
        ]
    )
    pipeline.run(D2)
    assert pipeline.ids("raw.orders") == ["after", "before", "during", "older"]
    assert pipeline.report() == {(D2, "EUR"): (3, 30, 0)}


def test_midnight_and_thousands_on_one_timestamp(pipeline):
    pipeline.shop.put(order(n, f"{D1}T12:00:00Z") for n in range(3000))
    pipeline.shop.put([order("first", f"{D1}T00:00:00Z"), order("next", f"{D2}T00:00:00Z")])
    pipeline.shop.put([order("last", f"{D2}T01:59:59.999999+02:00")])
    pipeline.set(source__paging__size=100)
    pipeline.backfill(D1, D2)
    assert pipeline.report() == {(D1, "EUR"): (3002, 30020, 0), (D2, "EUR"): (1, 10, 0)}
    assert pipeline.value("select count(*) from raw.orders") == 3003


def test_a_refund_restates_a_day_200_days_old(pipeline):
    later = day_plus(D1, -200)
    pipeline.set(start_date="2025-01-01")
    pipeline.shop.put([order("old", later)])
    pipeline.run(later)
    pipeline.shop.put([order("old", later, f"{D1}T09:00:00Z", refunded="4.00")])
    pipeline.run(D1)
    assert pipeline.report() == {(later, "EUR"): (1, 10, 4)}
    assert pipeline.exported(later, "refunded") == [(4,)]


def test_a_published_order_that_turns_malformed_is_quarantined_not_deleted(pipeline):
    pipeline.shop.put(orders(3))
    pipeline.run()
    pipeline.shop.put([order("A1", total="ten")])
    pipeline.run()
    assert pipeline.ids() == ["A0", "A2"] and pipeline.ids("ops.held_orders") == ["A1"]


def test_a_batch_with_an_idless_record_deletes_nothing(pipeline):
    pipeline.shop.put(orders(3))
    pipeline.run()
    pipeline.shop.put_as(order("A1"), json.dumps(order("A1") | {"order_id": None}).encode())
    pipeline.run()
    assert pipeline.ids() == ["A0", "A1", "A2"]


def test_over_five_percent_and_five_orders_deleted_blocks(pipeline):
    pipeline.shop.put(orders(100))
    pipeline.run()
    for gone, status in ((range(5), 0), (range(5, 11), 1)):
        for n in gone:
            pipeline.shop.delete(f"A{n}")
        pipeline.run(expect=status)
        assert len(pipeline.ids()) == 95


def test_a_tiny_shop_with_empty_days_and_guests_never_blocks(pipeline):
    for n in range(10):
        placed = [] if n % 3 == 2 else orders(8, day_plus(D1, n), f"D{n}-")
        pipeline.shop.put(
            o | {"customer": None, "lines": o["lines"]} if n % 2 else o for o in placed
        )
    pipeline.backfill(D1, day_plus(D1, 9))
    assert list(pipeline.states().values()) == ["published"] * 10
    assert len(pipeline.ids()) == 56 and pipeline.exported(D3) == []


@pytest.mark.parametrize(
    ("day", "times"),
    [
        ("2026-03-08", ["00:00:00-05:00", "01:30:00-05:00", "23:59:59-04:00"]),
        ("2026-11-01", ["00:00:00-04:00", "01:30:00-04:00", "01:30:00-05:00", "23:59:59-05:00"]),
    ],
)
def test_clock_change_days_have_no_gap_or_overlap(pipeline, day, times):
    before, after = day_plus(day, -1), day_plus(day, 1)
    pipeline.set(timezone="America/New_York")
    pipeline.shop.put(order(time, f"{day}T{time}") for time in times)
    pipeline.shop.put(
        [
            order("b", f"{before}T23:59:59{times[0][-6:]}"),
            order("a", f"{after}T00:00:00{times[-1][-6:]}"),
        ]
    )
    pipeline.backfill(before, after)
    assert [count for _, (count, *_) in sorted(pipeline.report().items())] == [1, len(times), 1]
    assert pipeline.value("select count(*) from raw.orders") == len(times) + 2


def test_each_kind_of_bad_record_is_quarantined_with_its_reason(pipeline):
    faults = {
        "status is missing": {"status": None},
        "order_date is not a time": {"order_date": "2026-07-05T10:00:00"},
        "updated_at is not a time": {"updated_at": "2026-02-30T10:00:00Z"},
        "updated_at is in the future": {"updated_at": "2099-01-01T00:00:00Z"},
        "total is not a number": {"total": "10.00001"},
        "tax is not a number": {"tax": float("nan")},
        "discount is not a number": {"discount": "1" * 15},
        "lines.amount is missing": {"lines": [{"line_id": "1"}]},
        "lines is not a list": {"lines": {"a": 1}},
        "customer is not made of": {"customer": "Zoë"},
        "currency is a list": {"currency": ["EUR"]},
    }
    pipeline.shop.put(orders(1200))
    for reason, fault in faults.items():
        late = order(reason, f"{D1}T23:59:30Z")
        pipeline.shop.put_as(late, json.dumps(late | fault).encode())
    half = order("half an emoji", customer={"customer_id": 2**70, "name": "\ud83d"})
    pipeline.shop.put_as(half, json.dumps(half).encode())
    pipeline.run()
    quarantined = pipeline.rows("select order_id, reason from ops.quarantine")
    assert len(quarantined) == len(faults) and all(why.startswith(id_) for id_, why in quarantined)
    assert len(pipeline.ids()) == 1201
    assert (str(2**70), "\ufffd") in pipeline.rows(
        "select customer_id, name from marts.dim_customers"
    )


def test_over_one_percent_quarantined_blocks_and_an_override_holds(pipeline):
    pipeline.shop.put([*orders(20), order("x", total="?"), order("y", total="?")])
    assert "quarantine_share" in pipeline.run(expect=1).err
    pipeline("override", "--date", D1, "--reason", "known test orders")
    pipeline.run()
    assert len(pipeline.ids()) == 20


def test_keep_publishes_failing_orders_but_never_a_duplicate_key(pipeline):
    doubled = order("doubled", amounts=("1", "2"))
    doubled["lines"][1]["line_id"] = "1"
    pipeline.shop.put([order("off", total="11.00"), doubled, order("fine")])
    pipeline.set(checks__severity__lines_are_unique="warn")
    pipeline.run(expect=1)
    pipeline("override", "--date", D1, "--reason", "the shop is right", "--keep")
    assert pipeline.ids() == ["fine", "off"] and pipeline.ids("ops.quarantine") == ["doubled"]

    pipeline.shop.put([order("off", updated=f"{D1}T12:00:00Z", total="12.00")])
    pipeline.run(expect=1)  # a new version is judged afresh


def test_oddities_only_warn_and_severity_is_a_setting(pipeline):
    odd = order("odd", status="teleported", gift_note="hi")
    odd["lines"][0]["sku"] = "UNKNOWN"
    pipeline.shop.put([odd])
    pipeline.set(checks__min_rows=5, checks__severity__status_is_known="warn")
    told = pipeline.run().err
    for check in ("status_is_known", "sku_is_in_catalogue", "no_new_fields", "row_count"):
        assert f"warning from {check}" in told
    assert "checks.min_rows is 5" in pipeline("verify", "--date", D1, expect=1).out
    pipeline.set(checks__severity__row_count="error")
    assert "row_count" in pipeline.run(expect=1).err
    pipeline.set(checks__min_rows=0, checks__severity__status_is_known="error")
    pipeline.shop.put(
        [odd | {"order_id": "odder"}, order("odd", updated=f"{D1}T11:00:00Z", gift_note="")]
    )
    pipeline.run(expect=1)
    assert "1 quarantined" in pipeline("override", "--date", D1, "--reason", "fraud").out
    assert pipeline.ids() == ["odd"]
    pipeline.set(checks__severity__rowcount="error")
    assert "checks.severity.rowcount" in pipeline.run(expect=2).err


def test_a_renamed_field_blocks_the_day_is_named_and_can_be_mapped(pipeline, server):
    server.shop.put([order("a", D1), order("b", D2, tax="1.00", total="11.00")])
    pipeline.run(D1)
    server.faults = server.faults.model_copy(update={"renamed_tax": True})
    told = pipeline.run(D2, expect=1).err
    assert "F3" in told and "`tax` is absent from every record (new: tax_amount)" in told
    pipeline.set(source__fields__tax="tax_amount")
    pipeline.run(D2, "--from-step", "stage")
    assert pipeline.value("select tax from marts.fct_orders where order_id = 'b'") == 1


def test_a_gate_test_without_a_batch_id_blocks_every_day_and_says_why(pipeline):
    test = "select order_id from {{ ref('stg_orders') }} where order_id = 'b'"
    (pipeline.own_dbt_project() / "tests/no_b.sql").write_text(test)
    pipeline.shop.put([order("a", D1), order("b", D2)])
    assert "returns no _batch_id" in pipeline.backfill(D1, D2, expect=1).err
    assert pipeline.states() == {D1: "blocked", D2: "blocked"}


def test_a_model_that_drops_rows_stops_just_that_day(pipeline):
    model = pipeline.own_dbt_project() / "models/staging/stg_orders.sql"
    model.write_text(model.read_text() + "where order_id <> 'lost'")
    pipeline.shop.put([order("kept"), order("lost", amounts=()), order("next", D2)])
    assert (
        "2 records were fetched but 1 are accounted for" in pipeline.backfill(D1, D2, expect=1).err
    )
    assert pipeline.ids() == ["next"]


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_two_runs_at_once_both_finish_and_the_newer_version_wins(pipeline, server):
    server.shop.put([*orders(50), order("shared", D1)])

    def edit_after_the_old_day_has_read_it(request):
        if request.query.get("updated_before", "").startswith(day_plus(D3, 1)):
            while not any(
                query.get("updated_since", "").startswith(D2) for query in server.listings
            ):
                time.sleep(0.02)
            time.sleep(0.3)
            server.shop.put([order("shared", D1, f"{D3}T10:00:00Z", status="shipped")])

    server.before = edit_after_the_old_day_has_read_it
    for process in [pipeline.spawn("run", "--date", day) for day in (D1, D3)]:
        assert process.wait() == 0, process.stdout.read()
    assert (
        pipeline.value("select status from marts.fct_orders where order_id = 'shared'") == "shipped"
    )
    assert pipeline.report() == {(D1, "EUR"): (51, 510, 0)}


def test_a_reader_holding_the_file_makes_a_run_wait_with_a_message(pipeline):
    pipeline.shop.put(orders(2))
    pipeline.run(D2)
    with duckdb.connect(pipeline.home / "warehouse.duckdb", read_only=True):
        process = pipeline.spawn("run", "--date", D1)
        assert any("Waiting for" in line for line in process.stdout)
    assert process.wait() == 0
    assert pipeline.ids() == ["A0", "A1"]


def test_a_new_column_is_one_edit_and_its_history_comes_from_the_lake(pipeline, monkeypatch):
    pipeline.shop.put([order("a", D1, channel="web"), order("b", D2, channel="app")])
    pipeline.backfill(D1, D2)
    monkeypatch.setattr(schema, "ORDER", (*schema.ORDER, schema.Column("channel", "text")))
    requests = len(pipeline.server.listings)
    assert "--from-step stage" in pipeline.run(D1, "--from-step", "transform", expect=1).err
    pipeline.backfill(D1, D2, "--from-step", "stage")
    assert len(pipeline.server.listings) == requests
    assert sorted(pipeline.rows("select order_id, channel from marts.fct_orders")) == [
        ("a", "web"),
        ("b", "app"),
    ]
    assert pipeline.exported(D1, "channel") == [("web",)]


def test_retention_prunes_what_is_published_and_keeps_what_is_not(pipeline):
    pipeline.shop.put([order("a", D1), order("blocked", D2, total="1")])
    pipeline.backfill(D1, D2, expect=1)

    def prune_after(days):
        context = Context(pipeline.settings, clock=lambda: datetime.now(UTC) + timedelta(days=days))
        context.warehouse.write(lambda db: prune(context, db))
        return pipeline.ids("raw.orders"), {key.split("/")[1] for key in pipeline.lake.keys("raw")}

    assert prune_after(29) == (["a", "blocked"], {f"day={D1}", f"day={D2}"})
    assert prune_after(31) == (["blocked"], {f"day={D1}", f"day={D2}"})
    pipeline.set(retention__lake_days=90)
    assert prune_after(91) == (["blocked"], {f"day={D2}"})
    pipeline("override", "--date", D2, "--reason", "late decision", "--keep")
    assert pipeline.ids() == ["a", "blocked"]
