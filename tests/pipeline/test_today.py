"""Today so far, and how it hands over to the nightly load."""

from datetime import datetime

from orders_pipeline.operations.today import refresh
from orders_pipeline.steps.context import Context
from tests.driver import D1, D2, D3, every_engine, order, orders
from tests.pipeline.test_woocommerce import point_at_woocommerce
from tests.servers.woocommerce import WooCommerce

BOTH = """select order_id, net from reporting.orders
union all select order_id, net from reporting.orders_today"""


def refresh_at(pipeline, moment):
    return refresh(Context(pipeline.settings, clock=lambda: datetime.fromisoformat(moment)))


@every_engine
def test_every_order_is_shown_once_across_midnight_and_the_nightly_run(pipeline):
    pipeline.set(start_date=D1)
    pipeline.shop.put([order("old", D1), order("a", D2), order("b", D2), order("gone", D2)])
    pipeline.run(D1)
    refresh_at(pipeline, f"{D2}T12:00Z")
    assert pipeline.ids("reporting.orders_today") == ["a", "b", "gone"]

    pipeline.shop.delete("gone")
    pipeline.shop.put(
        [
            order("a", D2, f"{D2}T23:50:00Z", refunded="4"),
            order("b", D2, f"{D2}T23:50:00Z", status="cancelled"),
            order("old", D1, f"{D2}T23:50:00Z"),
            order("late", f"{D2}T23:59:00Z"),
            order("early", f"{D3}T00:05:00Z"),
        ]
    )
    refresh_at(pipeline, f"{D3}T00:15Z")
    truth = [("a", 6), ("b", 0), ("early", 10), ("late", 10), ("old", 10)]
    assert sorted(pipeline.rows(BOTH)) == truth and pipeline.ids() == ["old"]

    pipeline.run(D2)
    assert sorted(pipeline.rows(BOTH)) == truth
    assert pipeline.ids("reporting.orders_today") == ["early"]
    assert (
        str(pipeline.value("select refreshed_at from reporting.today_refreshed"))
        == f"{D3} 00:15:00"
    )


def test_a_refresh_fetches_only_what_changed(pipeline):
    pipeline.set(start_date=D1, source__paging__size=10)
    pipeline.shop.put(orders(100))
    refresh_at(pipeline, f"{D1}T23:58Z")
    pipeline.shop.put([order("last", f"{D1}T23:58:30Z")])
    pipeline.server.listings.clear()
    assert refresh_at(pipeline, f"{D1}T23:59Z").fetched == 1 and len(pipeline.server.listings) <= 3
    assert len(pipeline.ids("reporting.orders_today")) == 101


def test_a_draft_hides_no_deletion(pipeline):
    with WooCommerce() as shop:
        point_at_woocommerce(pipeline, shop)
        for number, status in enumerate(["processing", "processing", "checkout-draft"], start=1):
            shop.add(number, f"{D1}T09:00:00", status)
        refresh_at(pipeline, f"{D1}T12:00Z")
        del shop.orders[2]
        refresh_at(pipeline, f"{D1}T12:15Z")
    assert pipeline.ids("reporting.orders_today") == ["1"]


def test_a_failed_refresh_pages_no_one(pipeline, receivers):
    pipeline.set(source__client_secret="wrong", schedule__today_minutes=10)
    assert not pipeline.launch("today").success
    pipeline("notify", expect=None)
    assert not receivers.events and not receivers.said()
    pipeline.set(source__client_secret="demo-secret")
    assert pipeline.launch("today").success
    assert pipeline.value("select refreshed_at from reporting.today_refreshed")
    schedules = {schedule.job_name: schedule for schedule in pipeline.definitions.schedules}
    assert schedules["today"].cron_schedule == "*/10 * * * *"
