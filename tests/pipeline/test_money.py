"""Money that is unknown, or cannot be right, never stays in the facts unseen."""

import html
from datetime import timedelta
from decimal import Decimal

import pytest

from orders_pipeline import days
from orders_pipeline.defs import factory
from orders_pipeline.sources import http
from tests.driver import D1, D2, D3, both_engines, order, orders

DEEP = ("reconcile", "--from", D1, "--to", D1, "--deep")


def refunded(name, amount, day=D2, **fields):
    return order(name, f"{D1}T00:00:00Z", f"{day}T09:00:00Z", refunded=amount, **fields)


def open_incidents(pipeline):
    return {i["cause"]: i for i in pipeline("notify", "--json").json["incidents"]}


@both_engines
def test_an_unusable_newest_version_takes_the_old_money_out_until_it_is_mended(pipeline, receivers):
    pipeline.set(start_date=D1, schedule__sla_minutes=10**6)
    pipeline.shop.put(orders(3))
    pipeline.run()
    pipeline.shop.put([refunded("A0", "ten")])
    pipeline.run(D2)
    assert pipeline.report() == {(D1, "EUR"): (2, 20, 0)} and len(pipeline.exported(D1)) == 2
    assert pipeline.value("select quarantined_orders from marts.sales_report") == 1
    assert "1 in quarantine" in pipeline("status", expect=1).out
    assert "agree" not in pipeline(*DEEP, expect=1).out
    assert "A0" in pipeline("failures", "--date", D1).out
    assert not open_incidents(pipeline)["quarantine"]["paged"] and not receivers.events
    assert D1 in receivers.threads[0]["text"]

    pipeline.shop.put([refunded("A0", "10.00", D3)])
    pipeline.run(D3)
    assert pipeline.report() == {(D1, "EUR"): (3, 30, 10)}
    assert pipeline.value("select quarantined_orders from marts.sales_report") == 0
    assert not open_incidents(pipeline) and "agree" in pipeline(*DEEP).out


def test_unusable_versions_are_no_mass_deletion_and_can_be_accepted(pipeline):
    pipeline.shop.put(orders(10))
    pipeline.run()
    pipeline.shop.put(refunded(f"A{n}", "?") for n in range(8))
    assert "quarantine_share" in pipeline.run(D2, expect=1).err
    said = pipeline("override", "--date", D2, "--reason", "being mended").out
    assert "older versions of 8 order(s) (EUR 80.00) out of the facts" in said
    assert pipeline.ids() == ["A8", "A9"] and pipeline.ids("ops.deleted_orders") == []
    pipeline(*DEEP)

    pipeline.shop.put([refunded("A0", "another fault", D3)])  # what was accepted was not this
    pipeline.run(D3)
    pipeline(*DEEP, expect=1)
    pipeline("override", "--date", D1, "--reason", "a test order")
    pipeline(*DEEP)


def test_an_overridden_refund_takes_the_old_money_out_and_the_page_names_its_day(
    pipeline, receivers
):
    pipeline.shop.put(orders(3))
    pipeline.run()
    pipeline.shop.put(
        [refunded("A0", "10.00", total="1.00", subtotal="5.00"), refunded("A1", "2.00")]
    )
    pipeline.run(D2, expect=1)
    page = open_incidents(pipeline)["F4"]["page"]
    assert f"Their changes to {D1} wait too" in page and "no wrong data" not in page
    pipeline("override", "--date", D2, "--reason", "r")
    assert pipeline.report() == {(D1, "EUR"): (2, 20, 2)}
    pipeline(*DEEP)

    pipeline.shop.put([refunded("A0", "10.00")])  # mended, with no new updated_at
    assert "A0" in pipeline(*DEEP, "--repair").out
    assert pipeline.report() == {(D1, "EUR"): (3, 30, 12)}


@both_engines
def test_an_amount_that_vanishes_is_unknown_rather_than_zero(pipeline):
    def without(key, record):
        return {name: value for name, value in record.items() if name != key}

    pipeline.shop.put([refunded("A0", "4.00", D1), order("never", D1), order("other", D1)])
    pipeline.run()
    again = [refunded("A0", "4.00"), order("never", D1, f"{D2}T09:00:00Z")]
    pipeline.shop.put([*(without("refunded", record) for record in again), order("B", D2)])
    pipeline.run(D2)
    assert pipeline.ids() == ["B", "never", "other"]
    assert "refunded was 4.0000, and is now absent" in pipeline("failures", "--date", D1).out
    pipeline(*DEEP, expect=1)
    pipeline("override", "--date", D1, "--keep", "--reason", "the refund was undone")
    assert pipeline.report()[D1, "EUR"] == (3, 30, 0)
    pipeline(*DEEP)


@both_engines
def test_money_that_cannot_be_right_blocks_its_own_day(pipeline):
    huge = ["50123456789012.00"]
    credit = order("credit", D3, amounts=("-5.00",))
    bare_return = order("return", D3, amounts=("0.00",), refunded="7.00")
    pipeline.shop.put([order("twice", D1, amounts=("228.64",), refunded="457.28")])
    pipeline.shop.put([order("odd", D1, status="awaiting_stock")])
    pipeline.shop.put(
        [order("H1", D2, amounts=huge), order("H2", D2, amounts=huge), order("B", D2)]
    )
    pipeline.shop.put([credit, bare_return, order("gone", D3, status=" Canceled")])
    pipeline.backfill(D1, D3, expect=1)
    assert pipeline.states() == {D1: "blocked", D2: "blocked", D3: "published"}
    assert pipeline.report() == {(D3, "EUR"): (2, -5, 7)}
    assert set(
        pipeline.rows("select check_name, order_id from audit.failures where outcome = 'error'")
    ) == {
        ("refunds_within_total", "twice"),
        ("status_is_known", "odd"),
        ("sums_fit", "H1"),
        ("sums_fit", "H2"),
    }
    pipeline("override", "--date", D2, "--keep", "--reason", "not even so")
    assert pipeline.report()[D2, "EUR"] == (1, 10, 0)


def test_an_override_holds_for_that_content_only(pipeline):
    pipeline.shop.put([order("odd", total="1.23"), order("A")])
    pipeline.run(expect=1)
    plan = pipeline("override", "--date", D1, "--keep", "--reason", "r", "--dry-run").out
    assert (
        "Publishes 1 order(s) (EUR 1.23) as they are" in plan
        and pipeline.ids("ops.overrides") == []
    )
    pipeline("override", "--date", D1, "--keep", "--reason", "r")
    pipeline.run()
    pipeline.shop.put([order("odd", total="999999.00")])
    assert "totals_add_up" in pipeline.run(expect=1).err
    assert pipeline.report() == {(D1, "EUR"): (2, Decimal("11.23"), 0)}


def test_deleting_published_orders_takes_its_own_flag(pipeline, receivers):
    pipeline.shop.put(orders(2))
    pipeline.run()
    for name in ("A0", "A1"):
        pipeline.shop.delete(name)
    pipeline.run(expect=1)
    pipeline("notify")
    page = html.unescape(receivers.threads[0]["text"])
    assert "delete them from the facts" in page and "--delete" in page and "aside" not in page
    refusal = pipeline("override", "--date", D1, "--reason", "r", expect=1).err
    assert "would delete 2 order(s) (EUR 20.00)" in refusal and len(pipeline.ids()) == 2
    assert "2 deleted" in pipeline("override", "--date", D1, "--reason", "r", "--delete").out
    assert pipeline.ids() == []


def test_an_order_of_an_unpublished_day_waits_for_its_day(pipeline):
    pipeline.shop.put([refunded("A0", "1.00"), order("A1"), order("B", D2)])
    pipeline.run(D2)
    assert pipeline.ids() == ["B"] and pipeline.ids("ops.held_orders") == ["A0"]
    pipeline.run()
    assert pipeline.report()[D1, "EUR"] == (2, 20, 1) and pipeline.ids("ops.held_orders") == []


@pytest.mark.parametrize("reruns", [(D1, D2), (D2, D1)])
def test_an_order_that_is_given_another_date_moves_there(pipeline, reruns):
    pipeline.shop.put([order("moved", D1, f"{D2}T20:00:00Z"), order("A"), order("B", D2)])
    pipeline.backfill(D1, D2)
    pipeline.shop.put([order("moved", D2)])
    for day in reruns:
        pipeline.run(day)
    assert pipeline.report() == {(D1, "EUR"): (1, 10, 0), (D2, "EUR"): (2, 20, 0)}


def test_a_batch_from_a_fast_clock_does_not_outrank_later_ones(pipeline, monkeypatch):
    pipeline.shop.put(orders(25))
    with monkeypatch.context() as fast:
        for module in (factory, http):
            fast.setattr(module, "utc_now", lambda: days.utc_now() + timedelta(hours=9))
        pipeline.run()
    assert pipeline.value(
        "select min(_ingested_at) - timezone('UTC', now()) from marts.fct_orders"
    ) > timedelta(hours=8)
    pipeline.shop.put([*orders(15, prefix="B"), order("A0", f"{D1}T00:00:00Z", refunded="3.00")])
    pipeline.run()
    assert pipeline.report() == {(D1, "EUR"): (40, 400, 3)}


def test_a_blocked_second_staging_changes_nothing_that_is_published(pipeline):
    pipeline.shop.put(orders(3))
    pipeline.run()
    pipeline.shop.put([refunded("A0", "4.00"), *orders(2, D2, "B")])
    pipeline.run(D2)
    pipeline.set(source__fields={"refunded": "status"})
    pipeline.run(D2, "--from-step", "stage", expect=1)
    pipeline.set(source__fields=None)
    pipeline.run(D1, "--from-step", "stage")
    assert (
        pipeline.report()[D1, "EUR"] == (3, 30, 4) and pipeline.ids("ops.unresolved_orders") == []
    )


def test_delete_is_offered_only_for_the_day_that_would_lose_orders(pipeline):
    pipeline.shop.put([order("a", D1), order("b", D2)])
    pipeline.backfill(D1, D2)
    pipeline.shop.delete("b")
    pipeline.shop.put([order("bad", D1, total="1")])
    assert "--delete" not in pipeline.backfill(D1, D2, expect=1).err
    pipeline("override", "--date", D1, "--reason", "a test order")
    assert (
        f"--date {D2} --reason 'WHY' --env dev --delete" in open_incidents(pipeline)["F4"]["page"]
    )
