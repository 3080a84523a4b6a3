"""Comparing the source with the facts."""

import time

from orders_pipeline.core.errors import Cause
from orders_pipeline.demo.server import Reply
from orders_pipeline.features.reconcile import days
from orders_pipeline.features.reconcile.orders import compare_orders
from tests.servers.shopify import returned, sale
from tests.support.orders import D1, D2, day_plus, days_from, order
from tests.support.steps import refused

NOON = f"{D1}T12:00:00"


def test_counts_that_agree_take_one_request_a_day(pipeline, steps, published):
    assert steps.agrees(D1, deep=False) and len(pipeline.server.listings) == 1


def test_counts_find_an_order_that_is_gone(pipeline, steps, published):
    pipeline.shop.delete("A1")
    assert steps.differing(D1, deep=False) == ["A1"]


def test_only_a_deep_comparison_finds_changes_that_left_the_time_alone(pipeline, steps, published):
    edited = order("A1", f"{D1}T01:01:00Z")
    edited["lines"][0]["quantity"] = 2
    pipeline.shop.put([edited, order("A2", f"{D1}T02:02:00Z", amounts=("7.00",))])
    assert steps.agrees(D1, deep=False) and steps.differing(D1) == ["A1", "A2"]


def test_an_empty_day_takes_only_a_count_until_the_source_has_an_order(pipeline, steps):
    steps.load(D1)
    pipeline.server.listings.clear()
    assert steps.agrees(D1) and [asked["limit"] for asked in pipeline.server.listings] == ["1"]
    pipeline.shop.put([order("late")])
    assert steps.differing(D1) == ["late"]


def test_a_load_after_the_fetch_is_no_difference(pipeline, steps, published, monkeypatch):
    def load_a_refund_first(*args, **options):
        patch.undo()
        pipeline.shop.put([order("A1", f"{D1}T01:01:00Z", f"{D2}T09:00:00Z", refunded="4")])
        steps.load(D2)
        compare_orders(*args, **options)

    with monkeypatch.context() as patch:
        patch.setattr(days, "compare_orders", load_a_refund_first)
        assert steps.agrees(D1)


def test_a_day_that_is_not_published_differs(steps):
    assert steps.compare(D1)[D1].differs


def test_a_day_beyond_the_sources_reach_is_not_compared(pipeline, steps, published):
    pipeline.set(source__reach_days=5)
    pipeline.shop.delete("A1")
    assert steps.compare(D1)[D1].out_of_reach and not pipeline.server.listings


def test_a_record_in_quarantine_differs_only_once_the_shop_has_mended_it(pipeline, steps):
    pipeline.shop.put([order("a"), order("bad", total="?")])
    steps.load(D1)
    assert steps.differing(D1, deep=False) == []
    pipeline.shop.put([order("bad")])
    assert steps.differing(D1, deep=False) == ["bad"]


def test_a_comparison_that_fails_leaves_no_replies_behind(pipeline, steps):
    def refuse_the_first_day(request):
        is_first = request.query.get("created_since", "").startswith(D1)
        time.sleep(0.1 if is_first else 0.5)
        return Reply(400, {}) if is_first else None

    pipeline.shop.put([order(n, day_plus(D1, n)) for n in range(4)])
    steps.load(*days_from(D1, 4))
    pipeline.server.before = refuse_the_first_day
    with refused(Cause.SETUP):
        steps.compare(*days_from(D1, 4))
    assert not list((pipeline.home / "tmp").iterdir())


def test_a_draft_that_woocommerce_counts_hides_no_deletion(steps, woocommerce):
    for number, status in enumerate(["processing", "completed", "checkout-draft"], 1):
        woocommerce.add(number, NOON, status)
    steps.load(D1)
    del woocommerce.orders[1]
    assert steps.differing(D1, deep=False) == ["1"]


def test_a_sale_that_woocommerce_no_longer_lists_is_asked_for_by_id(pipeline, steps, woocommerce):
    for number, status in enumerate(["processing", "completed", "at-sea"], 1):
        woocommerce.add(number, NOON, status)
    steps.load(D1)
    del woocommerce.orders[1]
    woocommerce.unregistered_statuses.add("at-sea")
    steps.load(D1, D2)
    assert pipeline.ids() == ["2", "3"]


def test_a_refund_with_a_new_date_differs(steps, woocommerce):
    woocommerce.add(1, NOON)
    woocommerce.refund(1, f"{D1}T13:00:00", "2")
    steps.load(D1)
    woocommerce.refunds[1000]["date_created_gmt"] = f"{D2}T09:00:00"
    assert steps.differing(D1) == ["1"]


def test_shopify_agrees_by_count_and_in_depth(steps, shopify):
    shopify.add(1, f"{NOON}Z", sale("Boots", 100))
    shopify.change(1, f"{D2}T12:00:00Z", "RETURN", returned("Boots", 100), sale("Coat", 250))
    shopify.add(2, f"{NOON}Z", sale("Mug", 12), test=True)
    steps.load(D1)
    assert steps.agrees(D1, deep=False) and steps.agrees(D1)
