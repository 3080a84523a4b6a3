"""On-call with only a browser: the jobs, and what the assets under `ops` show."""

from datetime import timedelta
from urllib.parse import parse_qs, urlsplit

import dagster as dg
import pytest
import yaml

from orders_pipeline.days import utc_now
from tests.driver import order, orders


@pytest.fixture(autouse=True)
def before_the_deadline(pipeline):
    pipeline.set(schedule__at=f"{utc_now() - timedelta(minutes=30):%H:%M}")
    pipeline.set(start_date=pipeline.due)


@pytest.fixture
def paged(pipeline, receivers):
    pipeline.shop.put([order("good", pipeline.due), order("bad", pipeline.due, total="1.00")])
    pipeline("run", expect=1)
    pipeline("notify")


def board(pipeline):
    with pipeline.instance() as instance:
        event = instance.get_latest_materialization_event(dg.AssetKey(["ops", "incidents"]))
    return {name: entry.value for name, entry in event.asset_materialization.metadata.items()}


def filled_in(page, button):
    """The job and config of a link in a Slack message."""
    url = urlsplit(page.partition(f"|{button}>")[0].rpartition("<")[2])
    ((job, op),) = yaml.safe_load(parse_qs(url.query)["config"][0])["ops"].items()
    assert url.path == f"/locations/orders/jobs/{job}/playground/setup"
    return job, op["config"]


def failed_checks(result):
    return {
        e.check_name: e.description for e in result.get_asset_check_evaluations() if not e.passed
    }


def test_the_pages_links_acknowledge_and_override(pipeline, receivers, paged):
    shown = board(pipeline)
    assert shown.pop("open") == 1 and "totals_add_up" in str(shown) and "[Override](" in str(shown)
    job, config = filled_in(receivers.said()[0], "Acknowledge")
    assert not pipeline.launch(job, **config).success  # it needs a name
    assert pipeline.launch(job, **config | {"by": "Ada"}).success
    assert "Acknowledged by Ada" in str(board(pipeline))

    job, config = filled_in(receivers.said()[0], "Override")
    assert pipeline.launch(job, **config | {"by": "Ada", "reason": "a test order"}).success
    assert pipeline.ids() == ["good"] and pipeline.green_days("lake/exports") == {pipeline.due}
    pipeline("notify")
    assert receivers.actions == ["trigger", "acknowledge", "resolve"] and board(pipeline) == {
        "open": 0
    }


def test_refetch_is_red_until_the_day_is_published(pipeline, receivers, paged):
    job, config = filled_in(receivers.said()[0], "Refetch")
    assert not pipeline.launch(job, **config).success
    pipeline.shop.put([order("bad", pipeline.due)])
    assert pipeline.launch(job, **config).success and pipeline.ids() == ["bad", "good"]
    assert not pipeline("notify", "--json").json["incidents"]


def test_resolve_closes_an_incident_and_a_typing_error_opens_none(pipeline, receivers, paged):
    assert not pipeline.launch("refetch", date="5 July").success
    assert pipeline.launch("resolve", by="Ada", reason="the shop was closed").success
    assert "the shop was closed" in receivers.said()[-1]
    assert not pipeline("notify", "--json").json["incidents"]


def test_the_failure_sensor_pages_for_a_run_that_died(pipeline, receivers):
    loaded = pipeline.definitions
    with pipeline.instance() as instance:
        job = loaded.resolve_job_def("orders_chain")
        run = instance.create_run_for_job(job, tags={"dagster/partition": pipeline.due})
        died = instance.report_run_failed(run, "Its pod was evicted.")
        context = dg.build_run_status_sensor_context("run_failure", died, instance, run)
        loaded.resolve_sensor_def("run_failure")(context.for_run_failure())
    assert "Worker killed" in receivers.said()[0] and "evicted" in receivers.said()[0]
    assert receivers.actions == ["trigger"]


def test_health_jobs_report_through_checks(pipeline):
    pipeline.shop.put(orders(3, pipeline.due))
    pipeline("run")
    pipeline.execute("create table marts.old as select timestamp '2020-01-01' as loaded_at")
    assert failed_checks(pipeline.launch("health_sweep")).keys() == {"freshness"}
    assert "marts.old" in failed_checks(pipeline.launch("health_sweep"))["freshness"]

    assert not failed_checks(pipeline.launch("reconcile_counts"))
    pipeline.shop.delete("A1")
    assert "A1" in failed_checks(pipeline.launch("reconcile_counts"))["counts_agree"]

    pipeline.set(source__client_secret="wrong")
    assert "401" in failed_checks(pipeline.launch("pre_run_check"))["source"]
