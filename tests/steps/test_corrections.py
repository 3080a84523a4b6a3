"""What a team's staging model changed is restored, and allowed for, whatever it says by then."""

import pytest

from tests.support.erasure import ANN, places_with
from tests.support.marks import long, slow
from tests.support.orders import D1, D2, order
from tests.support.projects import STG_ORDERS
from tests.support.steps import Steps

pytestmark = slow  # a project costs a parse
COLUMNS = """order_id, currency, order_date, updated_at, subtotal, discount, tax, shipping, other,
    total, refunded, customer_id, email, name, country, order_day, _batch_id, _record, _ingested_at,
    _absent, _gap, _load_id, _load_ts"""
CORRECTING = f"""
    select {COLUMNS}, cast(case order_id
        when 'voided' then 'deleted' when 'fraud' then '{{{{ env_var("FRAUD") }}}}' else status
    end as varchar(64)) as status
    from {{{{ source('raw', 'orders') }}}}"""
STATUSES = "select order_id, status from marts.fct_orders order by 1"
PUBLISHED = [("fine", "paid"), ("fraud", "cancelled"), ("next", "paid")]


@pytest.fixture(
    scope="module",
    params=["duckdb", *(pytest.param(e, marks=long) for e in ("postgres", "redshift"))],
)
def engine(request):
    return request.param


@pytest.fixture
def corrected(pipeline, monkeypatch):
    monkeypatch.setenv("FRAUD", "cancelled")
    pipeline.add_to_dbt({STG_ORDERS: CORRECTING})
    pipeline.shop.put(
        [order("fine"), order("voided"), order("fraud", customer=ANN), order("next", D2)]
    )
    Steps().load(D1, D2)
    return Steps()


def test_reconcile_allows_for_a_correction_until_the_order_changes_in_the_shop(pipeline, corrected):
    assert corrected.agrees(D1, D2)
    pipeline.shop.put([order("fraud", customer=ANN, refunded="1")])
    assert corrected.differing(D1) == ["fraud"]


def test_a_restore_applies_it_though_the_model_has_changed_and_an_erasure_reaches_it(
    pipeline, corrected, monkeypatch
):
    assert corrected.erase(ANN["email"]) == (["fraud"], []) and corrected.agrees(D1)
    monkeypatch.setenv("FRAUD", "pending")
    pipeline.lose_warehouse()
    assert not corrected.restore() and pipeline.rows(STATUSES) == PUBLISHED
    assert not places_with(pipeline) and pipeline.value('select count(*) from "raw".orders') == 4
