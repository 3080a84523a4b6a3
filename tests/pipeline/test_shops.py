"""Several shops in one warehouse."""

import pytest

from orders_pipeline.errors import UsageError
from orders_pipeline.settings import load_shops
from tests.driver import D1, D2, every_engine, order
from tests.servers.orders import ScriptedServer

SALES = "select shop, day, currency, total_sales from reporting.daily_sales"


@pytest.fixture
def second():
    with ScriptedServer() as running:
        running.shop.put([order("a", f"{D2}T02:00:00Z", amounts=("7",), currency="USD")])
        yield running


def add_second(pipeline, server, secret="demo-secret"):
    source = {"url": server.url, "client_id": "demo", "client_secret": secret}
    pipeline.set(shops={"us": {"timezone": "America/New_York", "source": source}})


def sales(pipeline):
    return sorted((shop, str(day), *rest) for shop, day, *rest in pipeline.rows(SALES))


@every_engine
def test_a_second_shop_is_added_with_no_reload(pipeline, second):
    pipeline.shop.put([order("a")])
    pipeline.run(D1)
    pipeline.server.listings.clear()
    add_second(pipeline, second)
    pipeline.run(D1, "--shop", "us")
    assert sales(pipeline) == [("main", D1, "EUR", 10), ("us", D1, "USD", 7)]
    assert not pipeline.server.listings
    assert pipeline.ids() == pipeline.ids("us_marts.fct_orders") == ["a"]
    assert list(pipeline("status", "--json", expect=None).json["shops"]) == ["main", "us"]
    pipeline("verify", "--date", D1)

    pipeline.lose_warehouse()
    pipeline("restore")
    assert sales(pipeline) == [("main", D1, "EUR", 10), ("us", D1, "USD", 7)]


def test_one_shops_outage_is_its_own(pipeline, second, receivers):
    pipeline.shop.put([order("a")])
    add_second(pipeline, second, "wrong")
    pipeline.run(D1, expect=1)
    assert sales(pipeline) == [("main", D1, "EUR", 10)]
    assert "All 2 shops: look at us." in pipeline("status", "--from", D1, "--to", D1, expect=1).out
    pipeline("notify", expect=None)
    (page,) = receivers.threads
    assert "dev us" in page["text"] and "--shop us" in page["text"]
    assert "say which shop" in pipeline("override", "--date", D1, "--reason", "x", expect=2).err


def test_a_warehouse_that_is_away_is_one_page(pipeline, second, receivers):
    add_second(pipeline, second)
    pipeline.set(warehouse__url="postgresql://nobody@127.0.0.1:1/away")
    for shop in ("main", "us"):
        pipeline("run", "--shop", shop, expect=1)  # each its own due day
    pipeline("notify", expect=None)
    assert len(receivers.threads) == 1 and receivers.actions.count("trigger") == 1
    assert any("The same cause" in text and "dev us" in text for text in receivers.said())


def test_an_address_that_one_shop_knows_is_erased_in_the_other(pipeline, second):
    work = {"customer_id": "C7", "email": "work@example.com"}
    pipeline.shop.put([order("a"), order("b", customer=work)])
    second.shop.put([order("c", customer=work | {"customer_id": "U9"})])
    add_second(pipeline, second)
    for shop in ("main", "us"):
        pipeline.run(D1, "--shop", shop)
    pipeline("erase", "--email", "work@example.com", "--reason", "ticket 1", "--yes")
    assert not pipeline.rows("select * from reporting.customers")


def test_an_entry_beats_variables_and_inherits_no_credentials(pipeline):
    (pipeline.folder / "orders.yaml").write_text(
        "shops: {us: {timezone: Asia/Tokyo, source: {url: 'https://us.example'}}}"
    )
    pipeline.set(timezone="Europe/Paris")
    with pytest.raises(UsageError, match=r"shops.us.source .* set client_id and client_secret"):
        load_shops()
    pipeline.set(shops__us__source__client_id="id", shops__us__source__client_secret="theirs")
    assert [shop.timezone for shop in load_shops()] == ["Europe/Paris", "Asia/Tokyo"]
    pipeline.set(shops__us__warehouse__url="postgresql://127.0.0.1/other")
    with pytest.raises(UsageError, match="all shops share this"):
        load_shops()
