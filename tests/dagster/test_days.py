"""What Dagster is told about each day, and what its retry buttons do."""

import os
import time
from datetime import timedelta

import dagster as dg
import pytest

from orders_pipeline import definitions
from orders_pipeline.days import utc_now
from orders_pipeline.demo.server import Reply
from orders_pipeline.steps.stage import stager
from tests.driver import D1, D2, D3, QUIET, day_plus, order, orders

Event = dg.DagsterEventType
FACTS = dg.AssetKey(["marts", "fct_orders"])


def chain_job():
    return definitions.defs().resolve_job_def("orders_chain")


def job_under_the_default_executor():
    theirs = dg.Definitions(
        jobs=[dg.define_asset_job("theirs", dg.AssetSelection.groups("orders"))]
    )
    return dg.Definitions.merge(theirs, definitions.defs()).resolve_job_def("theirs")


def events(pipeline, kind):
    """Of the newest run."""
    with pipeline.instance() as instance:
        return [
            e.dagster_event for e in instance.all_logs(instance.get_runs(limit=1)[0].run_id, kind)
        ]


def materialized(pipeline):
    found = (event.materialization for event in events(pipeline, Event.ASSET_MATERIALIZATION))
    return {(m.asset_key.to_user_string(), m.partition): m for m in found}


def failure(pipeline):
    (event,) = events(pipeline, Event.STEP_FAILURE)
    return event.step_key.rpartition(".")[2], event.step_failure_data.user_failure_data


def from_failure(pipeline):
    with pipeline.instance() as instance:
        parent = instance.get_runs()[0]
        options = dg.ReexecutionOptions.from_failure(parent.run_id, instance)
        with dg.execute_job(
            dg.reconstructable(chain_job), instance, tags=parent.tags, reexecution_options=options
        ) as result:
            return result.success


def check_states(pipeline, asset, name):
    """As the check's Partitions tab counts them."""
    key = dg.AssetCheckKey(dg.AssetKey.from_user_string(asset), name)
    with pipeline.instance() as instance:
        found = instance.event_log_storage.get_asset_check_partition_info([key])
    return {day.partition_key: day.latest_execution_status.value for day in found if day.is_current}


@pytest.fixture
def one_bad_day(pipeline):
    pipeline.shop.put([order("a", D1), order("bad", D2, total="1.00"), order("c", D3)])
    pipeline.backfill(D1, D3, expect=1)


def test_a_good_run_yields_real_outputs_with_each_days_metadata(pipeline):
    pipeline.shop.put([*orders(2), order("b", D2)])
    pipeline.backfill(D1, D2)
    made = materialized(pipeline)
    assert [
        made["marts/fct_orders", d].metadata["dagster/partition_row_count"].value for d in (D1, D2)
    ] == [2, 1]
    assert len(made) == 2 * 32 and all("dagster/data_version" in m.tags for m in made.values())
    assert check_states(pipeline, "marts/fct_orders", "row_count") == {
        D1: "SUCCEEDED",
        D2: "SUCCEEDED",
    }


def test_one_bad_day_is_red_alone_and_the_run_says_why_and_what_to_press(pipeline, one_bad_day):
    assert (
        pipeline.green_days("lake/exports") == pipeline.green_days("ops/quality_gate") == {D1, D3}
    )
    states = check_states(pipeline, "staging/int_orders_dedup", "totals_add_up")
    assert states == {D1: "SUCCEEDED", D2: "FAILED", D3: "SUCCEEDED"}
    results = [e.event_specific_data for e in events(pipeline, Event.ASSET_CHECK_EVALUATION)]
    (failed,) = (r for r in results if r.check_name == "totals_add_up" and not r.passed)
    listed = [record.data for record in failed.metadata["failing_orders"].records]
    assert listed == [{"order_id": "bad", "currency": "EUR", "total": "1.0000"}]

    _, said = failure(pipeline)
    assert (
        f"Quality gate at quality: {D2}" in said.description and "From failure" in said.description
    )
    assert said.metadata["Failing orders"].records[0].data["order_id"] == "bad"
    assert "jobs/override/playground" in said.metadata["Override"].url


def test_a_step_whose_days_all_failed_is_the_red_one(pipeline):
    pipeline.shop.put([order("bad", total="1.00")])
    pipeline.run(expect=1)
    assert failure(pipeline)[0] == "quality"


@pytest.mark.parametrize("days", [(D1, D3), (D2, D2)])
def test_re_executing_from_failure_stays_red_until_the_shop_is_mended_and_then_publishes(
    pipeline, days
):
    pipeline.shop.put([order("a", D1), order("bad", D2, total="1.00"), order("c", D3)])
    pipeline.backfill(*days, expect=1)
    assert not from_failure(pipeline) and "bad" not in pipeline.ids()
    pipeline.shop.put([order("bad", D2)])
    pipeline.server.listings.clear()
    assert from_failure(pipeline)
    assert pipeline.exported(D2) == [("bad",)] and D2 in pipeline.green_days("marts/fct_orders")
    assert {q["created_since"][:10] for q in pipeline.server.listings if "created_since" in q} == {
        D2
    }
    assert "F4" not in pipeline("notify").out


def test_a_day_whose_fetch_failed_is_not_green_on_the_strength_of_an_older_batch(pipeline):
    pipeline.shop.put([order("a", D1), order("b", D2)])
    pipeline.backfill(D1, D2)
    pipeline.server.before = lambda r: (
        Reply(404, {}) if r.query.get("created_before", "").startswith(D3) else None
    )
    pipeline.backfill(D1, D2, expect=1)
    assert {day for _, day in materialized(pipeline)} == {D1}
    assert not from_failure(pipeline)


def test_an_attempt_that_is_retried_reports_nothing_and_fetches_only_what_failed(pipeline):
    pipeline.shop.put([order("a", D1), order("b", D2)])
    pipeline.set(retries__max=1, source__attempts=1, source__concurrency=1)
    failures = [Reply(500, b"")] * 2  # for the range, and then for its second day
    pipeline.server.before = lambda r: (
        failures.pop() if failures and r.query.get("created_before", "").startswith(D3) else None
    )
    pipeline.backfill(D1, D2)
    assert len(events(pipeline, Event.STEP_UP_FOR_RETRY)) == 1
    raw = [
        e
        for e in events(pipeline, Event.ASSET_MATERIALIZATION)
        if e.asset_key.path[-1] == "raw_orders"
    ]
    assert (
        len(raw) == 2 and len([key for key in pipeline.lake.keys("raw") if "manifest" in key]) == 2
    )


def test_a_fault_in_the_code_fails_at_once(pipeline, monkeypatch):
    pipeline.set(retries__max=3, retries__delay_seconds=None)
    monkeypatch.setattr(stager, "staged_columns", lambda context: {}["oops"])
    started = time.monotonic()
    assert "KeyError" in pipeline.run(expect=1).err
    assert not events(pipeline, Event.STEP_UP_FOR_RETRY) and time.monotonic() - started < 30


@pytest.mark.parametrize("asset", ["staging/stg_orders", "raw/orders"])
def test_materializing_one_staging_asset_leaves_the_day_as_it_was(pipeline, asset):
    pipeline.shop.put(orders(2))
    pipeline.run()
    assert pipeline.materialize(asset).success and set(materialized(pipeline)) == {(asset, D1)}
    assert pipeline.materialize("marts/fct_orders").success and pipeline.states() == {
        D1: "published"
    }


def test_materializing_one_mart_reports_all_that_the_load_changed(pipeline):
    pipeline.shop.put(orders(2))
    up_to_the_gate = dg.AssetSelection.assets("ops/quality_gate").upstream()
    keys = up_to_the_gate.resolve(pipeline.definitions.resolve_asset_graph())
    assert pipeline.materialize(*(key.to_user_string() for key in keys)).success
    assert pipeline.green_days("marts/fct_orders") == set()
    assert pipeline.materialize("marts/dim_products").success
    assert pipeline.ids() == ["A0", "A1"] and pipeline.green_days("marts/fct_orders") == {D1}


def test_a_check_that_is_left_out_of_the_selection_still_gates(pipeline):
    pipeline.shop.put([order("bad", total="1.00")])
    job = chain_job()
    subset = job.get_subset(
        asset_selection=job.asset_layer.executable_asset_keys, asset_check_selection=set()
    )
    assert not pipeline.materialize(job=subset).success and pipeline.ids() == []


def test_a_refund_gives_its_earlier_day_an_event_with_the_new_figure(pipeline):
    pipeline.shop.put(orders(2))
    pipeline.run(D1)
    pipeline.shop.put([order("A0", f"{D1}T00:00:00Z", f"{D2}T09:00:00Z", refunded="4.00")])
    assert f"restated {D1}" in pipeline.run(D2).err
    made = materialized(pipeline)
    assert {("marts/fct_orders", D1), ("lake/exports", D1)} <= made.keys()
    assert made["marts/sales_report", D1].metadata["net_EUR"].value == 16
    assert check_states(pipeline, "marts/fct_orders", "row_count")[D1] == "SUCCEEDED"


def test_a_restated_day_that_is_blocked_stays_red(pipeline):
    pipeline.shop.put(orders(2))
    pipeline.run(D1)
    pipeline.shop.put([order("bad", total="1.00")])
    pipeline.run(D1, expect=1)
    pipeline.shop.put([order("A0", f"{D1}T00:00:00Z", f"{D2}T09:00:00Z", refunded="4.00")])
    pipeline.run(D2)
    assert {day for _, day in materialized(pipeline)} == {D2}
    assert pipeline.report()[D1, "EUR"] == (2, 20, 4)


def test_under_the_default_executor_a_blocked_day_is_red_and_nothing_follows_it(pipeline):
    pipeline.shop.put([order("a", D1), order("bad", D2, total="1.00")])
    os.environ["DAGSTER_HOME"] = str(pipeline.folder)
    (pipeline.folder / "dagster.yaml").write_text("telemetry: {enabled: false}")
    span = {"dagster/asset_partition_range_start": D1, "dagster/asset_partition_range_end": D2}
    with (
        pipeline.instance() as instance,
        dg.execute_job(
            dg.reconstructable(job_under_the_default_executor),
            instance,
            QUIET,
            tags=span,
        ) as result,
    ):
        assert not result.success and "multiprocess" in str([e.message for e in result.all_events])
    assert pipeline.green_days("marts/sales_report") == pipeline.green_days("lake/exports") == {D1}
    assert check_states(pipeline, "ops/quality_gate", "schema") == {
        D1: "SUCCEEDED",
        D2: "SUCCEEDED",
    }


def test_a_run_cannot_send_the_credentials_elsewhere(pipeline):
    elsewhere = {
        "resources": {
            "orders_source": {
                "config": {"address": "http://127.0.0.1:1", "concurrency": 1, "timeout_seconds": 1}
            }
        }
    }
    with pipeline.instance() as instance:
        result = chain_job().execute_in_process(
            QUIET | elsewhere, instance, D1, raise_on_error=False
        )
    assert not result.success and "a run cannot change" in failure(pipeline)[1].description


def test_freshness_follows_the_due_day_and_no_old_backfill(pipeline):
    pipeline.set(schedule__at=f"{utc_now() - timedelta(hours=3):%H:%M}")
    loaded = pipeline.definitions
    with_policy = [
        s.key.to_user_string() for s in loaded.resolve_all_asset_specs() if s.freshness_policy
    ]
    assert with_policy == ["ops/due_day"]

    def tick():
        with (
            pipeline.instance() as instance,
            dg.build_sensor_context(instance, resources=loaded.resources) as context,
        ):
            return loaded.resolve_sensor_def("freshness").evaluate_tick(context).asset_events

    pipeline.run(day_plus(pipeline.due, -30))
    (check,) = tick()
    assert not check.passed and pipeline.due in check.description
    pipeline.run(pipeline.due)
    materialization, check = tick()
    assert check.passed and materialization.asset_key.to_user_string() == "ops/due_day"


def test_an_interrupt_while_a_step_reports_is_not_retried(pipeline, monkeypatch):
    pipeline.set(retries__max=1)
    reported = []

    def interrupted(op, step, *_):
        reported.append(step.name)
        raise dg.DagsterExecutionInterruptedError

    monkeypatch.setattr("orders_pipeline.chain.events.report", interrupted)
    assert "The run was stopped" in pipeline.run(D1, expect=1).err
    assert reported == ["extract"]
