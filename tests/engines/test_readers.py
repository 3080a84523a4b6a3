"""People who read the warehouse can change nothing, and a run leaves their things alone."""

import pytest

from tests.driver import D1, D2, every_engine, order, orders


@every_engine
def test_the_engine_keeps_a_query_from_writing(pipeline, engine):
    pipeline.shop.put(orders(2))
    pipeline.run()
    export = pipeline.folder / "export.parquet"
    export.write_text("mine")
    for text in (
        r"select 'C:\' as f; commit; delete from marts.fct_orders",
        "commit; set transaction read write; delete from marts.fct_orders",
        "with gone as (delete from marts.fct_orders returning 1) select * from gone",
        "select 1 as one into marts.made",
        f"copy (select 1) to '{export}'",
    ):
        assert pipeline("sql", text, expect=None).status, text
    assert pipeline.ids() == ["A0", "A1"] and export.read_text() == "mine"
    assert pipeline("sql", "select 'a;b' as text; -- fine", "--json").json == [{"text": "a;b"}]


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_run_neither_drops_nor_waits_for_an_analysts_objects(pipeline):
    pipeline.set(warehouse__statement_timeout_seconds=20)
    pipeline.shop.put([*orders(2), order("B", D2)])
    pipeline.run()
    pipeline.execute(
        "create schema other; create view other.mine as select order_id from staging.stg_orders"
    )
    with pipeline.connection() as analyst:
        analyst.execute(
            "begin; select * from other.mine, staging.int_orders_dedup, marts.sales_report, marts.fct_orders"
        )
        pipeline.run(D2)

    backwards = "select 1 as _first, * from {{ source('raw', 'orders') }}"
    pipeline.add_to_dbt({"models/staging/stg_orders.sql": backwards})
    pipeline.run(D1)
    assert set(pipeline.ids("other.mine")) == {"A0", "A1", "B"}
