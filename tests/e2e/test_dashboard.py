"""The dashboard in Chromium, on a desk and on a phone."""

from datetime import timedelta

from playwright.sync_api import expect

from orders_pipeline.days import utc_now
from tests.driver import D1, D2, D3, day_plus, order

HOSTILE = "<script>document.title='run'</script>"


def opened(pipeline, page):
    file, asked = pipeline.folder / "out/sales.html", []
    assert file.as_uri() in pipeline("dashboard", "--output", file).out
    page.on("request", lambda request: asked.append(request.url))
    page.on("pageerror", asked.append)
    page.goto(file.as_uri())
    assert asked == [file.as_uri()]
    return file.read_text()


def test_it_shows_sales_and_the_state_of_each_day_and_nobodys_details(pipeline, page):
    week_before, last = day_plus(D3, -7), day_plus(D3, 1)
    odd = order("odd", D3, amounts=("1500",))
    odd["lines"][0] |= {"sku": None, "name": HOSTILE}
    pipeline.shop.put(
        [order("old", week_before, amounts=("1000",)), odd, order("bad", last, total="1")]
    )
    pipeline.shop.put([order("a", D1), order("yen", D2, currency="JPY", amounts=("80",))])
    for day in (week_before, D1):
        pipeline.run(day)
    pipeline.shop.put([order("a", D1, f"{D2}T09:00:00Z", refunded="4")])
    pipeline.backfill(D2, last, expect=1)

    pipeline.shop.put([order("now", f"{utc_now() - timedelta(seconds=5):%FT%TZ}", amounts=("33",))])
    pipeline("today")

    text = opened(pipeline, page)
    for shown in ("EUR 33.00", "min before this page was written"):
        expect(page.get_by_text(shown)).to_be_visible()
    assert "Müller" not in text and "example.com" not in text and page.title() == "Sales"
    euros = page.get_by_role("region", name="EUR")
    for shown in ("EUR 1,500.00", "+50.0% on last week", HOSTILE, "-4.00"):
        expect(euros.get_by_text(shown).first).to_be_visible()
    for day, state in ((D1, "verified"), (last, "blocked"), (day_plus(D1, -1), "missing")):
        expect(page.get_by_title(f"{day} {state}")).to_be_visible()
    expect(euros.locator(".chart .bars").first).to_be_visible()

    page.set_viewport_size({"width": 360, "height": 740})
    page.get_by_role("button", name="JPY").click()
    expect(page.get_by_text("Sales by day, in JPY")).to_be_visible()
    assert page.evaluate("document.documentElement.scrollWidth") == 360


def test_an_empty_shop_gets_a_page_that_says_so(pipeline, page):
    assert "No day is published yet" in opened(pipeline, page)
    pipeline.run()
    assert "There are no sales" in opened(pipeline, page)
