"""A Shopify and a WooCommerce shop with the same ids, side by side through a real daemon."""

import threading
from decimal import Decimal

import pytest
from playwright.sync_api import expect

from tests.driver import D1
from tests.e2e.test_dashboard import opened
from tests.servers.dagster import eventually, running_dagster
from tests.servers.shopify import Shopify, sale
from tests.servers.woocommerce import WooCommerce


@pytest.mark.parametrize("engine", ["postgres"])
def test_each_equals_its_own_truth_and_neither_waits(pipeline, checkout, page):
    with Shopify() as shopify, WooCommerce() as woo:
        for number in (1, 2):
            shopify.add(number, f"{D1}T12:00:00Z", sale("Boots", 100))
            woo.add(number, f"{D1}T12:00:00")
        shopify.add(3, f"{D1}T02:00:00Z", sale("Of the day before in New York", 1))
        woo.add(3, f"{D1}T02:00:00", currency="EUR", total="9.45", total_tax="0.45")
        us = {"kind": "shopify", "url": shopify.url, "client_secret": "shpss_secret"}
        eu = {"kind": "woocommerce", "url": woo.url, "client_secret": "cs_secret"}
        pipeline.set(source__url=None, source__client_id=None, source__client_secret=None)
        pipeline.set(
            shops={
                "us": {"timezone": "America/New_York", "source": us | {"client_id": "app"}},
                "eu": {
                    "timezone": "Europe/Berlin",
                    "source": eu | {"client_id": "ck_key", "timeout_seconds": 400},
                },
            }
        )
        answers = threading.Event()
        woo.before = lambda request: answers.wait(300) and None
        with running_dagster(checkout) as dagster:
            for shop in ("eu", "us"):
                pipeline.run(D1, "--submit", "--shop", shop)

            def statuses(shop):
                query = "{runsOrError {... on Runs {results {status assetSelection {path}}}}}"
                return [
                    run["status"]
                    for run in dagster.ask(query)["results"]
                    if {"path": [shop, "marts", "fct_orders"]} in (run["assetSelection"] or ())
                ]

            eventually(lambda: {*statuses("us")} & {"SUCCESS", "FAILURE"}, 250)
            assert (statuses("us"), statuses("eu")) == (["SUCCESS"], ["STARTED"])
            answers.set()
            eventually(lambda: statuses("eu") == ["SUCCESS"], 250)

    query = "select shop, currency, orders, total_sales from reporting.daily_sales"
    assert sorted(pipeline.rows(query)) == [
        ("eu", "EUR", 1, Decimal("9.45")),
        ("eu", "KWD", 2, Decimal("18.902")),
        ("us", "EUR", 2, 200),
    ]
    opened(pipeline, page)
    expect(page.get_by_text("EUR 209.45")).to_be_visible()
    page.get_by_role("button", name="us", exact=True).click()
    expect(page.get_by_text("EUR 200.00")).to_be_visible()
