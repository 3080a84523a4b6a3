"""What a late change does to days that are already published."""

import pytest

from tests.support.marks import slow
from tests.support.orders import D1, D2, D3, basket, day_plus, order, refunded


def test_a_refund_restates_a_day_of_any_age(pipeline, steps):
    old = day_plus(D1, -180)
    pipeline.shop.put([order("old", old)])
    steps.run(old)
    pipeline.shop.put([order("old", old, f"{D1}T09:00:00Z", refunded="4.00")])
    assert steps.run(D1).restated("net") == {old: -4}
    assert pipeline.report() == {(old, "EUR"): (1, 10, 4)}
    assert pipeline.exported(old, "refunded") == [(4,)]


def test_a_load_that_changes_nothing_restates_nothing(steps, published):
    assert not steps.load(D1).restatements


def test_an_undated_refund_is_booked_on_the_day_of_the_orders_change(pipeline, steps, published):
    pipeline.shop.put([refunded("A0", "4.00", D2)])
    steps.load(D2)
    assert pipeline.daily("returns") == {(D1, "EUR"): 0, (D2, "EUR"): 4}
    assert pipeline.ids("marts.fct_adjustments where is_estimated") == ["A0"]


@pytest.fixture
def two_refunds(pipeline, steps):
    """Book two refunds on D2. One is of an order whose own day is not published."""
    early = basket("early", day_plus(D1, -1), (D2, {"amount": "7"}))
    pipeline.shop.put([basket("a", D1, (D2, {"amount": "4"})), early])
    steps.load(D1, D2)


def test_a_refund_counts_on_its_day_even_if_its_order_is_held(pipeline, two_refunds):
    assert pipeline.daily("returns")[D2, "EUR"] == 11


def test_a_refund_goes_with_its_version(pipeline, steps, two_refunds):
    later = {"updated": f"{D3}T10:00:00Z"}
    pipeline.shop.put([basket("a", **later), basket("early", day_plus(D1, -1), tax="?", **later)])
    assert steps.load(D3).restated("total_sales")[D2] == 11
    assert pipeline.daily("returns") == {(D1, "EUR"): 0}


def test_an_edit_that_moves_money_between_the_parts_is_a_restatement(pipeline, steps):
    pipeline.shop.put([order("a", tax="5", total="15")])
    steps.load(D1)
    pipeline.shop.put([order("a", D1, f"{D2}T09:00:00Z", ("15",))])
    ran = steps.load(D2)
    assert [ran.restated(m) for m in ("gross_sales", "tax", "net")] == [{D1: 5}, {D1: -5}, {D1: 0}]
    assert pipeline.rows("select net_sales_change from reporting.restatements") == [(5,)]


def touched_after_midnight(**fields):
    """Return an order of D1 with a refund late on D2, as it is after a change early on D3."""
    return basket("a", D1, (D2, {"amount": "30"}), updated=f"{D3}T00:10:00Z", **fields)


def test_a_refund_just_before_midnight_is_in_its_day(pipeline, steps):
    pipeline.shop.put([touched_after_midnight(), order("of today", f"{D3}T00:05:00Z")])
    steps.at(f"{D3}T02:00Z").load(D2)
    assert pipeline.daily("total_sales") == {(D2, "EUR"): -30}
    assert pipeline.ids("ops.held_orders") == ["a"]


@slow
@pytest.mark.parametrize("total", ["1.00", "much"])
def test_such_a_later_change_cannot_block_the_day_or_unpublish_its_order(pipeline, steps, total):
    pipeline.shop.put([basket("a")])
    steps.at(f"{D2}T02:00Z").load(D1)
    pipeline.shop.put([touched_after_midnight(total=total)])
    steps.at(f"{D3}T02:00Z").load(D2)
    assert pipeline.sales() == {(D1, "EUR"): (1, 104, 0)} and not pipeline.ids(
        "ops.unresolved_orders"
    )


def test_a_refund_that_is_dated_in_the_future_gets_an_estimated_date(pipeline, steps):
    pipeline.shop.put([basket("a", D1, ("2099-01-01", {"amount": "4"}), updated=f"{D1}T21:00:00Z")])
    steps.load(D1)
    assert pipeline.daily("returns") == {(D1, "EUR"): 4}


def test_a_return_that_is_booked_as_an_order_counts_as_none(pipeline, steps):
    pipeline.shop.put([order("a"), order("return", amounts=(), refunded="4")])
    steps.run(D1)
    assert pipeline.daily("orders", "total_sales") == {(D1, "EUR"): (1, 6)} and steps.damage() == {}
