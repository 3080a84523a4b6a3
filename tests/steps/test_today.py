"""Today so far."""

from tests.support.orders import D1, D2, D3, order, orders


def test_a_refresh_fetches_only_what_changed(pipeline, steps):
    pipeline.set(start_date=D1, source__paging__size=10)
    pipeline.shop.put(orders(100))
    steps.at(f"{D1}T23:58Z").refresh_today()
    pipeline.shop.put([order("last", f"{D1}T23:58:30Z")])
    pipeline.server.listings.clear()
    assert steps.at(f"{D1}T23:59Z").refresh_today().fetched == 1
    assert len(pipeline.server.listings) <= 3
    assert len(pipeline.ids("reporting.orders_today")) == 101


def test_it_says_when_it_was_refreshed(pipeline, steps):
    steps.at(f"{D2}T00:15Z").refresh_today()
    at = pipeline.value("select refreshed_at from reporting.today_refreshed")
    assert str(at) == f"{D2} 00:15:00"


def test_a_draft_hides_no_deletion(pipeline, steps, woocommerce):
    for number, status in enumerate(["processing", "processing", "checkout-draft"], start=1):
        woocommerce.add(number, f"{D1}T09:00:00", status)
    steps.at(f"{D1}T12:00Z").refresh_today()
    del woocommerce.orders[2]
    steps.at(f"{D1}T12:15Z").refresh_today()
    assert pipeline.ids("reporting.orders_today") == ["1"]


def test_a_changed_order_of_an_older_day_that_is_not_published_stays(pipeline, steps):
    pipeline.set(start_date=D1)
    pipeline.shop.put([order("a")])
    for moment in (f"{D1}T23:00Z", f"{D2}T23:00Z", f"{D3}T08:00Z"):
        steps.at(moment).refresh_today()
    pipeline.shop.put([order("a", D1, f"{D3}T08:30:00Z", ("12",))])
    steps.at(f"{D3}T09:00Z").refresh_today()
    assert pipeline.rows("select order_id, total from ops.today_orders") == [("a", 12)]
