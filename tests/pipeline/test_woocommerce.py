"""WooCommerce. Expected sales follow what the Analytics of 10.5.2 gave for such orders."""

from datetime import date, datetime, timedelta
from decimal import Decimal
from zoneinfo import ZoneInfo

import httpx
import pytest

from orders_pipeline.settings.load import parse_settings
from orders_pipeline.sources.auth import Signer
from tests.driver import D1, D2, D3
from tests.servers.woocommerce import WooCommerce
from tests.unit.test_extract import fetch

NOON = f"{D1}T12:00:00"


def point_at_woocommerce(pipeline, shop):
    pipeline.set(
        source__kind="woocommerce",
        source__url=shop.url,
        source__client_id="ck_key",
        source__client_secret="cs_secret",
    )


@pytest.mark.parametrize("behind_tls_proxy", [False, True])
def test_woocommerce_edges_and_paging(pipeline, behind_tls_proxy):
    with WooCommerce(behind_tls_proxy) as shop:
        point_at_woocommerce(pipeline, shop)
        for number in range(1, 201):
            shop.add(number, f"{D1}T{'00:00:00' if number % 2 else '23:59:59'}")
        shop.add(300, f"{D2}T00:00:00")

        def an_order_on_page_one_is_edited(request):
            if request.query.get("offset", "0") != "0":
                shop.orders[1]["date_modified_gmt"] = f"{D3}T00:00:00"

        shop.before = an_order_on_page_one_is_edited
        assert fetch(pipeline).distinct == 201  # order 1 comes twice: before and after its edit


def test_woocommerce_drafts_hide_no_deletion_and_an_unlisted_sale_stays(pipeline):
    with WooCommerce() as shop:
        point_at_woocommerce(pipeline, shop)
        for number, status in enumerate(["processing", "completed", "checkout-draft", "at-sea"], 1):
            shop.add(number, f"{D1}T12:00:00", status)
        pipeline.run()
        assert pipeline.ids() == ["1", "2", "4"]
        del shop.orders[1]
        assert "order 1: no longer" in pipeline("reconcile", "--from", D1, "--to", D1, expect=1).out
        shop.unregistered_statuses.add("at-sea")
        pipeline("reconcile", "--from", D1, "--to", D1, "--repair")
        assert pipeline.ids() == ["2", "4"] and pipeline.report()[D1, "KWD"][0] == 2


def test_woocommerce_money_guests_trash_and_silent_edits(pipeline):
    with WooCommerce() as shop:
        point_at_woocommerce(pipeline, shop)
        at = f"{D1}T12:00:00"
        shop.add(1, at, refunds=[{"total": "-1.001"}, {"total": "-2.000"}], customer_id=3)
        shop.add(2, at, "completed", total="11.451", fee_lines=[{"total": "2.000"}])
        shop.add(3, at, "on-hold")
        shop.add(4, at)
        pipeline.run(D1)
        assert pipeline.report() == {(D1, "KWD"): (3, Decimal("30.353"), Decimal("3.001"))}
        assert pipeline.rows(
            "select customer_id, other from marts.fct_orders where order_id = '2'"
        ) == [(None, 2)]
        assert pipeline.rows("select customer_id, name from marts.dim_customers") == [
            ("3", "Zoë N")
        ]
        assert pipeline.rows(
            "select distinct name, sku, unit_price from marts.fct_order_lines"
        ) == [("Café & co", None, Decimal("3.3333"))]

        shop.orders[4] |= {"status": "trash", "date_modified_gmt": f"{D2}T08:00:00"}
        pipeline.run(D2)
        assert pipeline.exported(D1) == [("1",), ("2",), ("3",)]

        shop.orders[1]["refunds"].pop()  # deleting a refund does not move the modified time
        shop.orders[4] |= {"status": "processing", "date_modified_gmt": f"{D3}T08:00:00"}
        pipeline("reconcile", "--from", D1, "--to", D1, "--deep", "--repair")
        assert pipeline.report() == {(D1, "KWD"): (3, Decimal("30.353"), Decimal("1.001"))}


@pytest.fixture
def shop(pipeline):
    with WooCommerce() as running:
        point_at_woocommerce(pipeline, running)
        yield running


def line(id_, name, subtotal, total=None, sku="", product=0, variation=0, quantity=1):
    ids = {"id": id_, "product_id": product, "variation_id": variation, "sku": sku}
    return ids | {
        "name": name,
        "quantity": quantity,
        "subtotal": subtotal,
        "total": total or subtotal,
    }


def sale(shop, number, lines, total, at=NOON, **fields):
    plain = {"currency": "USD", "discount_total": "0", "total_tax": "0", "coupon_lines": []}
    shop.add(number, at, line_items=lines, total=total, **plain | fields)


@pytest.mark.parametrize("lists_all_refunds", [True, False])
def test_daily_sales_are_those_of_analytics(pipeline, shop, lists_all_refunds):
    shop.lists_all_refunds = lists_all_refunds
    taxed = {"total_tax": "18.64", "shipping_total": "10"}
    for number in (1, 2, 3, 4):
        sale(shop, number, [line(number, "Lamp", "200", product=9, quantity=2)], "228.64", **taxed)
    sale(shop, 5, [line(5, "Mug", "10", product=8)], "14", fee_lines=[{"total": "4"}])
    by_hand = {"discount_total": "30", "coupon_lines": [{"discount": "10"}]}
    sale(shop, 6, [line(6, "Rug", "100", "70", product=7)], "70", **by_hand)
    shop.refund(1, f"{D2}T09:00:00", "228.64", "full")
    shop.refund(2, f"{D2}T09:00:00", "20")
    shop.refund(3, f"{D2}T09:00:00", "108.88", lines=[(3, 1, "100")], tax="8.88")
    shop.refund(3, f"{D3}T09:00:00", "119.76", "full")
    shop.refund(4, f"{D3}T09:00:00", "10.89", tax="0.89", shipping="10")
    shop.refund(5, f"{D3}T09:00:00", "14", "full")
    assert "warning" not in pipeline.backfill(D1, D3).err
    columns = ("gross_sales", "discounts", "returns", "tax", "shipping", "other", "total_sales")
    assert pipeline.daily(*columns) == {
        (D1, "USD"): (890, 10, 0, Decimal("74.56"), 40, 4, Decimal("998.56")),
        (D2, "USD"): (0, 0, 320, Decimal("-27.52"), -10, 0, Decimal("-357.52")),
        (D3, "USD"): (0, 0, 110, Decimal("-10.65"), -20, -4, Decimal("-144.65")),
    }
    by_product = "select product_name, sum(net_sales) from reporting.product_sales group by 1"
    assert dict(pipeline.rows(by_product)) == {"Lamp": 380, "Mug": 0, "Rug": 70}

    shop.refunds[1001]["date_created_gmt"] = f"{D3}T09:00:00"
    assert (
        "dated changes" in pipeline("reconcile", "--from", D1, "--to", D1, "--deep", expect=1).out
    )


def test_a_product_keeps_its_history_under_a_new_sku_and_needs_none(pipeline, shop):
    shirts = [line(n, "Shirt", "5", sku="SHIRT", product=1, variation=n) for n in (2, 3)]
    bare = [line(n, f"Bare {n}", "1", product=n) for n in (4, 5)]
    sale(shop, 1, [*shirts, *bare], "12")
    pipeline.run(D1)
    sale(shop, 2, [shirts[0] | {"sku": "SHIRT-S"}], "5", f"{D2}T12:00:00")
    pipeline.run(D2)
    query = "select product_key, sku, sum(net_sales) from reporting.product_sales group by 1, 2"
    assert sorted(pipeline.rows(query)) == [
        ("product 4", None, 1),
        ("product 5", None, 1),
        ("variant 2", "SHIRT-S", 10),
        ("variant 3", "SHIRT", 5),
    ]
    products = sorted(pipeline.rows("select * from marts.dim_products"), key=str)
    pipeline.execute("delete from marts.dim_products")
    pipeline("restore")
    assert [p[:6] for p in sorted(pipeline.rows("select * from marts.dim_products"), key=str)] == [
        p[:6] for p in products
    ]


def test_sub_orders_count_once_and_a_renewal_counts_too(pipeline, shop):
    jam, tea = line(1, "Jam", "30"), line(2, "Tea", "70")
    sale(shop, 1, [jam, tea], "100")
    sale(shop, 2, [jam], "30", parent_id=1)
    sale(shop, 3, [tea], "70", parent_id=1, date_modified_gmt=f"{D2}T08:00:00")
    sale(shop, 4, [tea], "70", f"{D2}T12:00:00", parent_id=1)
    pipeline.backfill(D1, D2)
    assert pipeline.report() == {(D1, "USD"): (1, 100, 0), (D2, "USD"): (1, 70, 0)}
    shop.orders[1] |= {"status": "trash", "date_modified_gmt": f"{D3}T08:00:00"}
    pipeline.run(D1)
    assert pipeline.ids() == ["4"]


def test_orders_with_no_lines_warn_and_a_line_takes_an_extra_field(pipeline, shop):
    sale(shop, 1, [], "50")
    sale(shop, 2, [line(1, "Jam", "3") | {"vendor": {"name": "Ada"}}], "3")
    pipeline.set(source__lines__extra_fields__vendor="vendor.name")
    assert "1 order(s) miss their total by USD 50.00" in pipeline.run().err
    assert pipeline.exported(D1, "vendor", "fct_order_lines") == [("Ada",)]


def test_a_slice_may_begin_in_the_hour_that_summer_time_leaves_out(pipeline, shop):
    shop.site = ZoneInfo("Europe/Berlin")
    for number in range(64):
        shop.add(
            number + 1, (datetime(2026, 3, 28, 23, 5) + timedelta(minutes=20 * number)).isoformat()
        )
    pipeline.set(timezone="Europe/Berlin", source__paging__size=2)
    pipeline.run(date(2026, 3, 29))
    assert len(pipeline.ids()) == 64


def test_plain_permalinks_work_and_other_faults_of_set_up_are_named(pipeline, shop):
    shop.add(1, NOON)
    shop.has_permalinks = False
    assert fetch(pipeline).distinct == 1

    def fault():
        problem = fetch(pipeline)
        assert problem.cause == "source-setup"
        return str(problem)

    pipeline.set(source__url=shop.url.replace("127.0.0.1", "localhost"))
    assert f"calls itself {shop.url}" in fault()
    pipeline.set(source__url=shop.url)
    shop.folder = "/shop"
    assert "sub-folder" in fault() and "<style>" not in fault()
    shop.folder, shop.has_permalinks = "", True
    shop.prefix = "<b>Warning</b>: Undefined $x in <b>/srv/main.php</b> on line <b>7</b>"
    assert "Undefined $x" in fault() and "display_errors" in fault() and "Zo" not in fault()


def test_requests_are_signed_once_a_host_has_dropped_the_authorization_header():
    source = {"kind": "woocommerce", "url": "https://shop.example", "client_secret": "secret"}
    signer = Signer(parse_settings({"source": source}).source, None)
    first, second = (httpx.Request("GET", "https://shop.example/orders") for _ in range(2))
    signer.refused(signer.sign(first))
    signer.sign(second)
    assert "Authorization" in first.headers and "oauth_signature" in second.url.params


def test_the_zone_must_be_chosen_and_preview_finds_it(pipeline, shop):
    shop.add(1, NOON)
    pipeline("init", "--source", "woocommerce")
    assert "timezone is not chosen" in pipeline.run(expect=2).err
    for zone in (None, "UTC"):
        pipeline.set(timezone=zone)
        assert "`timezone: America/New_York`" in pipeline("preview", "--date", D1, expect=1).out
    pipeline.set(timezone="America/New_York")
    pipeline("preview", "--date", D1)
