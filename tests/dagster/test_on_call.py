"""On-call with only a browser: the jobs behind a page's links, and the board of incidents."""

import re
import shutil
from urllib.parse import parse_qs

import pytest
import yaml

from orders_pipeline.errors import Cause
from tests.support.marks import slow
from tests.support.orders import bad_order, order
from tests.support.paging import start_before_the_deadline
from tests.support.pipeline import QUIET


@pytest.fixture(scope="module")
def blocked_home(setting_up, prepared_home, save):
    with setting_up() as pipeline:
        prepared_home("duckdb").copy_data_to(pipeline)
        start_before_the_deadline(pipeline)
        pipeline.shop.put([order("good", pipeline.due), bad_order(day=pipeline.due)])
        pipeline.run(pipeline.due, fails={pipeline.due: ("quality", Cause.GATE)})
        return save(pipeline)


@pytest.fixture
def link(pipeline, receivers, blocked_home):
    """Page for a blocked due day. Return a function that launches one of the page's links."""
    blocked_home.copy_to(pipeline)
    pipeline("notify")

    def follow(job, **typed):
        launchpad = rf"/locations/orders/jobs/{job}/playground/setup\?([^|]+)"
        query = re.search(launchpad, receivers.said()[0])[1]
        config = yaml.safe_load(parse_qs(query)["config"][0])["ops"][job]["config"]
        return pipeline.launch(job, **config | typed)

    return follow


def board(pipeline):
    shown = pipeline.latest_materialization("ops/incidents").metadata
    return {name: entry.value for name, entry in shown.items()}


def test_the_board_has_the_incident_with_its_check_and_its_links(pipeline, link):
    shown = board(pipeline)
    assert shown["open"] == 1 and "totals_add_up" in str(shown) and "jobs/override" in str(shown)


def test_acknowledging_takes_a_name(link):
    assert not link("acknowledge").success


def test_acknowledging_reaches_the_board_and_pagerduty(pipeline, receivers, link):
    assert link("acknowledge", by="Ada").success
    pipeline("notify")
    assert "Ada" in str(board(pipeline)) and receivers.actions == ["trigger", "acknowledge"]


@slow
def test_the_override_publishes_the_day_and_clears_the_board(pipeline, receivers, link):
    assert link("override", by="Ada", reason="a test order").success
    assert pipeline.ids() == ["good"] and pipeline.green_days("lake/exports") == {pipeline.due}
    pipeline("notify")
    assert receivers.actions == ["trigger", "resolve"] and board(pipeline) == {"open": 0}


@slow
def test_refetch_is_red_until_the_day_is_published(pipeline, link):
    assert not link("refetch").success
    pipeline.shop.put([order("bad", pipeline.due)])
    assert link("refetch").success and pipeline.ids() == ["bad", "good"]
    assert not pipeline.incidents()


def test_resolve_closes_the_incident_with_its_reason(pipeline, receivers, link):
    assert pipeline.launch("resolve", by="Ada", reason="the shop was closed").success
    assert "the shop was closed" in receivers.said()[-1] and not pipeline.incidents()


def test_a_typing_error_in_the_launchpad_opens_no_incident(pipeline, link):
    assert not pipeline.launch("refetch", date="5 July").success
    assert pipeline.incidents().keys() == {Cause.GATE}


@slow
def test_an_incident_outlives_dagsters_database(pipeline, receivers, link):
    shutil.rmtree(pipeline.home / "dagster")
    assert pipeline.incidents()[Cause.GATE]["days"] == [pipeline.due]
    assert link("override", by="Ada", reason="a test order").success
    assert not pipeline.incidents()
    assert len(receivers.threads) == 1 and receivers.actions == ["trigger", "resolve"]


@pytest.mark.parametrize(
    "resource",
    [
        {"orders_lake": {"config": {"address": "/elsewhere"}}},
        {
            "orders_source": {
                "config": {"address": "http://127.0.0.1:1", "concurrency": 1, "timeout_seconds": 1}
            }
        },
    ],
    ids=["lake", "source"],
)
def test_a_run_that_is_given_another_address_fails_as_a_wrong_setting(
    pipeline, prepared, before_the_deadline, resource
):
    job = pipeline.definitions.resolve_job_def("orders_chain")
    with pipeline.instance() as instance:
        job.execute_in_process(
            QUIET | {"resources": resource}, instance, pipeline.due, raise_on_error=False
        )
    assert pipeline.incidents().keys() == {Cause.SETTINGS} and not pipeline.server.listings
