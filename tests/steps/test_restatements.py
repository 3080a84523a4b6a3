"""What a late change does to days that are already published."""

import pytest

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
