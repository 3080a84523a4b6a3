"""The schema `reporting`, beside what other people keep in the warehouse."""

from decimal import Decimal

import pytest

from orders_pipeline.core.errors import Cause
from tests.support.marks import long, on
from tests.support.orders import D1, basket, order
from tests.support.steps import Steps


@on("duckdb", "postgres", "redshift")
def test_a_discount_is_shared_by_value_to_the_cent(pipeline, steps):
    shared = order("1", amounts=("10", "10", "10"), discount="3", total="27")
    shared["lines"][2]["line_discount"] = "2"
    named = order("2", amounts=("10", "10", "10"))
    named["lines"][1]["line_discount"], named["lines"][2]["line_discount"] = "6", "-6"
    no_lines = order("3", amounts=(), subtotal="8", discount="1", total="7")
    pipeline.shop.put([shared, named, no_lines])
    steps.run(fails={D1: Cause.GATE})
    steps.override(keep=True)
    shares = pipeline.rows("select discount from reporting.order_lines order by order_id, line_id")
    assert shares == [(Decimal(share),) for share in ("0.33", "0.34", "2.33", "0", "6", "-6")]
    sales = "select product_key, gross_sales, discounts from reporting.product_sales"
    assert set(pipeline.rows(sales)) == {("MUG-01", 60, 3), (None, 8, 1)}


def test_the_audit_tests_can_fail(pipeline, steps, published):
    pipeline.execute("update marts.fct_orders set subtotal = 1, total = 5")
    audits = ("reports_agree", "days_add_up_to_their_sales", "products_add_up_to_their_day")
    assert steps.audit() == dict.fromkeys(audits, "fail")


def test_a_view_that_is_dropped_is_built_again(pipeline, steps, published):
    pipeline.execute("drop view reporting.cohorts")
    steps.run(start="reporting")
    assert pipeline.value("select customers from reporting.cohorts") == 1


def test_our_views_are_known_for_ours_without_the_ledger(pipeline, steps, published):
    pipeline.execute("drop schema ops cascade")
    steps.restore()
    steps.run(start="reporting")
    assert pipeline.daily("total_sales") == {(D1, "EUR"): 30}


def test_a_view_that_a_release_adds_replaces_no_table_of_that_name(pipeline, steps, published):
    pipeline.execute(
        """delete from ops.meta where name like 'reporting_%' and name <> 'reporting_schema';
        drop view reporting.sales; create table reporting.sales as select 7 as own"""
    )
    steps.run(start="reporting", fails={D1: Cause.REPORTING})
    assert pipeline.value("select own from reporting.sales") == 7


@pytest.fixture
def name_taken(pipeline):
    pipeline.execute("create schema reporting; create table reporting.customers as select 7 as own")
    pipeline.shop.put([basket("a")])
    return Steps().run(fails={D1: Cause.REPORTING})


def test_someone_elses_table_fails_only_that_step_and_names_the_setting(pipeline, name_taken):
    assert "schemas.reporting" in str(name_taken.problem) and pipeline.exported(D1) == [("a",)]
    assert pipeline.rows("select * from reporting.customers") == [(7,)]


@pytest.mark.slow
def test_the_views_can_go_to_another_schema(pipeline, name_taken):
    pipeline.set(schemas__reporting="other")
    Steps().run(start="reporting")
    assert pipeline.value("select total_sales from other.daily_sales") == 104


@long
def test_dbt_by_hand_leaves_someone_elses_table_alone_too(pipeline, name_taken):
    pipeline("dbt", "run")
    assert pipeline.rows("select * from reporting.customers") == [(7,)]
