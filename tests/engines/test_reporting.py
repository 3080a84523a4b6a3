"""Dated changes and the schema `reporting`. Expected figures are worked out by hand."""

from datetime import date, datetime
from decimal import Decimal

from tests.driver import D1, D2, D3, both_engines, day_plus, every_engine, order

D0 = day_plus(D1, -1)
SALES = ("gross_sales", "discounts", "returns", "tax", "shipping", "total_sales")
PARTS = {"discount": "10", "tax": "9", "shipping": "5", "total": "104"}


def basket(name, day=D1, *refunds, **fields):
    """Lines of 60 and 40. Each refund is its day and its own fields."""
    listed = [{"refunded_at": f"{at}T20:00:00Z", **more} for at, more in refunds]
    if listed:
        refunded = str(sum(Decimal(refund["amount"]) for refund in listed))
        fields = {
            "updated": listed[-1]["refunded_at"],
            "refunded": refunded,
            "refunds": listed,
        } | fields
    made = order(name, day, amounts=("60", "40"), **PARTS | fields)
    made["lines"][1] |= {"sku": None, "name": "Pen"}
    return made


def views(pipeline):
    names = (
        "orders",
        "order_lines",
        "daily_sales",
        "product_sales",
        "customers",
        "cohorts",
        "restatements",
    )
    return {
        name: sorted(pipeline.rows(f"select * from reporting.{name}"), key=str) for name in names
    }


@every_engine
def test_each_change_is_booked_on_its_own_day_and_can_be_restored(pipeline):
    pipeline.set(timezone="Europe/Berlin")
    pipeline.shop.put([basket(name) for name in "abcd"])
    pipeline.shop.put([basket("void", status="cancelled", customer=None)])
    pipeline.run(D1)
    one_line = {
        "amount": "39.6",
        "tax": "3.6",
        "lines": [{"line_id": "2", "quantity": 1, "amount": "36"}],
    }
    pipeline.shop.put(
        [
            basket("a", D1, (D2, {"amount": "104"})),
            basket("b", D1, (D2, {"amount": "20"}), (day_plus(D3, 1), {"amount": "1"})),
            basket("c", D1, (D3, one_line)),
            basket("d", updated=f"{D2}T22:30:00Z", refunded="4"),  # already D3 in Berlin
            basket("early", D0, (D2, {"amount": "7"})),
            basket("void", D1, (D2, {"amount": "104"}), status="cancelled", customer=None),
        ]
    )
    assert f"Restated {D1}: net EUR -147.60" in pipeline.backfill(D2, D3).err
    assert f"Restated {D2}: total sales EUR -20.00" in pipeline.run(D1).err  # it fetches `b`
    assert pipeline.daily(*SALES) == {
        (D1, "EUR"): (400, 40, 0, 36, 20, 416),
        (D2, "EUR"): (0, 0, 117, -9, -5, -131),
        (D3, "EUR"): (0, 0, 40, Decimal("-3.6"), 0, Decimal("-43.6")),
    }
    assert pipeline.rows("select order_id from marts.fct_adjustments where is_estimated") == [
        ("d",)
    ]
    query = (
        "select product_name, day, net_sales from reporting.product_sales where day <> '2026-07-06'"
    )
    assert sorted(pipeline.rows(query)) == [
        ("Mug", date(2026, 7, 5), 216),
        ("Mug", date(2026, 7, 7), Decimal("-2.4")),
        ("Pen", date(2026, 7, 5), 144),
        ("Pen", date(2026, 7, 7), Decimal("-37.6")),
    ]
    query = "select ordered_at_local, net from reporting.orders where is_new_customer"
    assert pipeline.rows(query) == [(datetime(2026, 7, 5, 12), 0)]
    assert pipeline.rows("select orders, lifetime_value from reporting.customers") == [
        (4, Decimal("247.4"))
    ]
    assert pipeline("dbt", "test", "--select", "tag:orders_audit").status == 0

    before = views(pipeline)
    pipeline.execute("delete from marts.fct_adjustments where order_id = 'c'")
    assert "adjustments" in pipeline("verify", "--date", D1, expect=1).out
    pipeline.lose_warehouse()
    pipeline("restore")
    assert views(pipeline) == before


def test_the_audit_tests_can_fail_and_the_unit_tests_pass(pipeline):
    pipeline.shop.put([basket("a", D1, (D2, {"amount": "4"}))])
    pipeline.backfill(D1, D2)
    pipeline("dbt", "test", "--select", "test_type:unit")
    pipeline("dbt", "source", "freshness")
    pipeline.execute("update marts.fct_orders set subtotal = 1, total = 5")
    for test in ("reports_agree", "products_add_up_to_their_day"):
        pipeline("dbt", "test", "--select", test, expect=1)


def test_a_refund_goes_with_its_version_and_too_many_block(pipeline):
    pipeline.shop.put(
        [basket("a", D1, (D2, {"amount": "4"})), basket("early", D0, (D2, {"amount": "7"}))]
    )
    pipeline.backfill(D1, D2)
    assert pipeline.daily("returns")[D2, "EUR"] == 11
    pipeline.shop.put(
        [
            basket("a", updated=f"{D3}T10:00:00Z"),
            basket("early", D0, updated=f"{D3}T10:00:00Z", tax="?"),
        ]
    )
    assert f"Restated {D2}: total sales EUR +11.00" in pipeline.run(D3).err
    assert pipeline.daily("returns") == {(D1, "EUR"): 0}
    pipeline.shop.put([basket("more", D3, (D3, {"amount": "9"}), refunded="8")])
    assert "refunds_add_up" in pipeline.run(D3, expect=1).err


@both_engines
def test_someone_elses_name_fails_only_the_reporting_step(pipeline):
    pipeline.execute("create schema reporting; create table reporting.customers as select 7 as own")
    pipeline.shop.put([basket("a")])
    told = pipeline.run(expect=1).err
    assert "reporting.customers exists" in told and "schemas.reporting" in told
    assert "Leaving the reporting views out" in pipeline("dbt", "run").err
    assert pipeline.exported(D1) == [("a",)] and pipeline.rows(
        "select * from reporting.customers"
    ) == [(7,)]
    pipeline.set(schemas__reporting="other")
    pipeline.run(D1, "--from-step", "reporting")
    assert pipeline.value("select total_sales from other.daily_sales") == 104

    pipeline.execute("drop schema ops cascade")  # the views that are left are still known for ours
    pipeline("restore")
    pipeline.execute("drop view other.cohorts")
    pipeline.run()
    assert pipeline.value("select customers from other.cohorts") == 1


def test_a_teams_own_orders_model_stands_beside_ours_and_can_read_it(pipeline):
    pipeline.add_to_dbt(
        {"models/marts/orders.sql": "select sum(net) as net from {{ ref('reporting_orders') }}"}
    )
    pipeline.shop.put([basket("a")])
    pipeline.run()
    assert (
        pipeline.value("select net from marts.orders")
        == pipeline.value("select net from reporting.orders")
        == 104
    )
    assert pipeline.green_days("reporting/daily_sales") == {D1}
