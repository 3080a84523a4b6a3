"""Daily sales as the shops themselves report them.

WooCommerce's figures follow what the Analytics of 10.5.2 gave for such orders, and Shopify's the
definitions of its reports.
"""

from decimal import Decimal

from tests.servers.shopify import returned, sale
from tests.servers.woocommerce import line
from tests.support.orders import D1, D2, D3

SALES = ("gross_sales", "discounts", "returns", "tax", "shipping", "other", "total_sales")
NOON = f"{D1}T12:00:00"
AT1, AT2, AT3 = (f"{day}T12:00:00Z" for day in (D1, D2, D3))


def test_woocommerces_refunds_fees_and_coupons(pipeline, steps, woocommerce):
    shop, taxed = woocommerce, {"total_tax": "18.64", "shipping_total": "10"}
    for number in (1, 2, 3, 4):
        lamps = line(number, "Lamp", "200", product=9, quantity=2)
        shop.add_sale(number, NOON, [lamps], "228.64", **taxed)
    shop.add_sale(5, NOON, [line(5, "Mug", "10", product=8)], "14", fee_lines=[{"total": "4"}])
    by_hand = {"discount_total": "30", "coupon_lines": [{"discount": "10"}]}
    shop.add_sale(6, NOON, [line(6, "Rug", "100", "70", product=7)], "70", **by_hand)
    shop.refund(1, f"{D2}T09:00:00", "228.64", "full")
    shop.refund(2, f"{D2}T09:00:00", "20")
    shop.refund(3, f"{D2}T09:00:00", "108.88", lines=[(3, 1, "100")], tax="8.88")
    shop.refund(3, f"{D3}T09:00:00", "119.76", "full")
    shop.refund(4, f"{D3}T09:00:00", "10.89", tax="0.89", shipping="10")
    shop.refund(5, f"{D3}T09:00:00", "14", "full")
    assert not steps.load(D1, D2, D3).warnings
    assert pipeline.daily(*SALES) == {
        (D1, "USD"): (890, 10, 0, Decimal("74.56"), 40, 4, Decimal("998.56")),
        (D2, "USD"): (0, 0, 320, Decimal("-27.52"), -10, 0, Decimal("-357.52")),
        (D3, "USD"): (0, 0, 110, Decimal("-10.65"), -20, -4, Decimal("-144.65")),
    }
    by_product = "select product_name, sum(net_sales) from reporting.product_sales group by 1"
    assert dict(pipeline.rows(by_product)) == {"Lamp": 380, "Mug": 0, "Rug": 70}


def test_a_product_keeps_its_history_under_a_new_sku_and_needs_none(pipeline, steps, woocommerce):
    shirts = [line(n, "Shirt", "5", sku="SHIRT", product=1, variation=n) for n in (2, 3)]
    bare = [line(n, f"Bare {n}", "1", product=n) for n in (4, 5)]
    woocommerce.add_sale(1, NOON, [*shirts, *bare], "12")
    steps.load(D1)
    woocommerce.add_sale(2, f"{D2}T12:00:00", [shirts[0] | {"sku": "SHIRT-S"}], "5")
    steps.load(D2)
    query = "select product_key, sku, sum(net_sales) from reporting.product_sales group by 1, 2"
    assert sorted(pipeline.rows(query)) == [
        ("product 4", None, 1),
        ("product 5", None, 1),
        ("variant 2", "SHIRT-S", 10),
        ("variant 3", "SHIRT", 5),
    ]


def test_products_that_only_lines_name_are_restored(pipeline, steps, woocommerce):
    woocommerce.add_sale(1, NOON, [line(1, "Jam", "3", product=4)], "3")
    steps.load(D1)
    pipeline.execute("delete from marts.dim_products")
    steps.restore()
    assert pipeline.rows("select product_key, name from marts.dim_products") == [
        ("product 4", "Jam")
    ]


def test_shopifys_exchanges_edits_and_returns_are_booked_on_their_own_days(
    pipeline, steps, shopify
):
    shopify.add(1, AT1, sale("Boots", 100))
    shopify.add(2, AT1, sale("Lamp", 99, tax=9, discount=10), sale("", 11, tax=1, kind="SHIPPING"))
    shopify.change(1, AT2, "RETURN", returned("Boots", 100), sale("Coat", 250))
    shopify.change(2, AT2, "ORDER_EDIT", sale("Bulb", 22, tax=2))
    back = (returned("Lamp", 99, 9), returned("", 11, 1, "SHIPPING"))
    shopify.change(2, AT3, "REFUND", *back, sale("", 5, kind="ADJUSTMENT"))
    assert not steps.load(D1, D2, D3).warnings
    assert pipeline.daily(*SALES) == {
        (D1, "EUR"): (200, 10, 0, 10, 10, 0, 210),
        (D2, "EUR"): (270, 0, 100, 2, 0, 0, 172),
        (D3, "EUR"): (0, 0, 85, -10, -10, 0, -105),
    }
    kinds = pipeline.rows("select kind from marts.fct_adjustments order by 1")
    assert kinds == [("edit",), ("exchange",), ("refund",)]
    sold = (
        f"select product_name, quantity, net_sales from reporting.product_sales where day = '{D2}'"
    )
    assert sorted(pipeline.rows(sold)) == [("Boots", 0, -100), ("Bulb", 1, 20), ("Coat", 1, 250)]


def test_a_refund_of_no_line_is_not_shared_with_one_that_was_added_later(pipeline, steps, shopify):
    shopify.add(1, AT1, sale("Cup", 100))
    shopify.change(1, AT2, "REFUND", sale("", -20, kind="ADJUSTMENT", action="RETURN"))
    shopify.change(1, AT3, "ORDER_EDIT", sale("Desk", 1000))
    steps.load(D1, D2, D3)
    query = "select product_name, returns from reporting.product_sales where returns <> 0"
    assert pipeline.rows(query) == [("Cup", 20)]
