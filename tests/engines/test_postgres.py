"""What only Postgres has: a server that can refuse, locks, and other people's objects."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from urllib.parse import urlsplit

import pytest

from orders_pipeline.core.days import utc_now
from orders_pipeline.core.errors import Cause
from orders_pipeline.features.health.examine import examine
from orders_pipeline.storage.warehouse import open_warehouse
from tests.support.orders import D1, D2, order, orders
from tests.support.steps import Steps
from tests.support.tables import NOON, fill, swept

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def engine():
    return "postgres"


def test_a_refused_connection_is_an_outage_and_the_password_is_written_nowhere(pipeline, postgres):
    pipeline.set(warehouse__url=pipeline.direct_url.replace(f":{postgres.port}/", ":1/"))
    told = pipeline.run(fails={D1: ("transform", Cause.WAREHOUSE)}).text
    told += pipeline("status", expect=1).text
    password = urlsplit(pipeline.direct_url).password
    assert "Connection refused" in told
    assert password not in told and password.encode() not in pipeline.stored_bytes()


def test_a_wrong_password_is_a_setting_and_no_outage(pipeline):
    pipeline.set(warehouse__password="not-the-password")
    problem = Steps().run(fails={D1: Cause.SETTINGS}).problem
    assert "warehouse.password" in str(problem) and not problem.transient


def test_a_blocked_load_times_out_whole_and_its_blocker_can_be_seen(pipeline, steps):
    pipeline.shop.put([order("a")])
    steps.run(until="quality")
    pipeline.set(warehouse__statement_timeout_seconds=1)
    warehouse, blockers = open_warehouse(pipeline.settings), []
    with pipeline.connection() as reader, ThreadPoolExecutor() as pool:
        reader.execute("begin; lock marts.fct_order_lines; select pg_backend_pid()")
        loading = pool.submit(steps.load, start="load", fails={D1: Cause.WAREHOUSE})
        while not (blockers or loading.done()):
            with warehouse.reading() as db:
                blockers = [session.pid for session in warehouse.activity(db) if session.blocking]
        assert blockers == [reader.fetchone()[0]] and loading.result().problem.transient
    assert pipeline.ids() == []


@pytest.fixture
def full_disk(pipeline, steps):
    """Have the load of D1 fail at the lines, after the orders are written."""
    pipeline.execute(
        """create function marts.full() returns trigger language plpgsql as $$ begin
        raise exception 'No space left on device' using errcode = '53100'; end $$;
        create trigger disk before insert on marts.fct_order_lines execute function marts.full()"""
    )
    pipeline.shop.put([order("a")])
    steps.load(fails={D1: Cause.WAREHOUSE})


def test_a_load_that_fails_midway_leaves_nothing(pipeline, full_disk):
    assert pipeline.ids() == [] and not pipeline.rows("select * from ops.loads")


def test_the_sweep_quotes_that_failure_until_the_day_is_loaded(pipeline, steps, full_disk):
    assert "No space left" in swept(pipeline, utc_now())["marts.fct_orders", "failed-load"]
    pipeline.execute("drop trigger disk on marts.fct_order_lines")
    steps.run(start="load")
    assert not swept(pipeline, utc_now())


def test_a_batch_that_the_planner_takes_for_one_row_is_not_joined_row_by_row(pipeline, prepared):
    misjudged = "(select n from batch where coalesce(discount, 0) = 0 and abs(discount) = 0)"
    plan = f"explain select * from {misjudged} as one join {misjudged} as other using (n)"
    with open_warehouse(pipeline.settings).writing() as db:
        db.temp("batch", "select n, 0 as discount from generate_series(1, 5000) as n")
        with db.joining_in_bulk():
            assert "Nested Loop" not in db.value(plan)
        assert "Nested Loop" in db.value(plan)


def test_a_load_that_a_trigger_changes_is_rolled_back(pipeline, steps):
    pipeline.execute(
        """create function marts.skip() returns trigger language plpgsql as 'begin return null; end';
        create trigger skips before insert on marts.fct_orders
        for each row when (new.order_id = 'A1') execute function marts.skip()"""
    )
    pipeline.shop.put(orders(2))
    steps.load(fails={D1: Cause.WAREHOUSE})
    assert pipeline.ids() == []


@pytest.fixture
def analysts_view(pipeline, steps):
    pipeline.set(warehouse__statement_timeout_seconds=20)
    pipeline.shop.put([order("a", D1), order("b", D2)])
    pipeline.execute(
        "create schema other; create view other.mine as select order_id from staging.stg_orders"
    )


def test_a_run_does_not_wait_for_an_analysts_open_transaction(pipeline, steps, analysts_view):
    with pipeline.connection() as analyst:
        analyst.execute(
            "begin; select * from other.mine, staging.int_orders_dedup, marts.sales_report"
        )
        steps.run(D2)
    assert pipeline.ids() == ["b"]


@pytest.mark.long
def test_the_contract_of_a_teams_own_view_is_enforced(pipeline, steps):
    contract = "{config: {contract: {enforced: true}}, columns: [{name: id, data_type: date}]"
    files = {"models/marts/own.sql": "{{ config(materialized='view') }} select 1 as id"}
    pipeline.add_to_dbt(files | {"models/own.yml": f"models: [{contract}, name: own}}]"})
    pipeline("dbt", "run", "--select", "own", expect=1)
    assert not pipeline.rows("select * from information_schema.views where table_name = 'own'")


def test_a_staging_model_with_new_columns_drops_no_view_on_it(pipeline, steps, analysts_view):
    backwards = "select 1 as _first, * from {{ source('raw', 'orders') }}"
    pipeline.add_to_dbt({"models/staging/stg_orders.sql": backwards})
    steps.load(D1)
    assert pipeline.ids("other.mine") == ["a"]


def test_a_table_that_fails_or_hangs_stops_no_sweep_and_none_can_write(pipeline):
    fill(pipeline, "stale", [5], date(2020, 1, 1))
    pipeline.execute(
        """create view marts.slow as select now() as loaded_at from pg_sleep(10);
        create function marts.sneak() returns timestamp language sql as 'delete from marts.stale returning loaded_at';
        create view marts.sneaky as select marts.sneak() as loaded_at"""
    )
    pipeline.set(sweep__timeout_seconds=0.3)
    report = pipeline("sweep", "--json", expect=1).json
    assert {error["table"] for error in report["errors"]} == {"marts.slow", "marts.sneaky"}
    assert [anomaly["table"] for anomaly in report["anomalies"]] == ["marts.stale"]
    assert pipeline.value("select count(*) from marts.stale") == 5


def test_materialized_views_are_swept_and_partitions_are_not(pipeline):
    pipeline.execute(
        """create schema marts; create materialized view marts.old as select timestamp '2020-01-01' as loaded_at;
        create table marts.whole (loaded_at timestamp) partition by range (loaded_at);
        create table marts.part partition of marts.whole default"""
    )
    report = examine(open_warehouse(pipeline.settings), {}, (), NOON)
    assert (report.tables, [anomaly.table for anomaly in report.anomalies]) == (2, ["marts.old"])
