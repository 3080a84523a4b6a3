"""Stopping and retrying through a real daemon, with the default retry delays."""

import os
import signal
import subprocess
import threading
import time

import pytest

from orders_pipeline.demo.server import Reply
from tests.driver import D1, D2, D3, order
from tests.servers.dagster import eventually, running_dagster

TERMINATE = "mutation($id: String!, $how: TerminateRunPolicy) {terminateRun(runId: $id, terminatePolicy: $how) {__typename}}"
CANCEL_BACKFILL = "mutation($id: String!) {cancelPartitionBackfill(backfillId: $id) {__typename}}"


@pytest.fixture
def asked(pipeline):
    """Is set when the shop, which takes three seconds a page, gets a request."""
    pipeline.set(retries__max=None, retries__delay_seconds=None, source__attempts=1)
    pipeline.shop.put([order("a", D1), order("b", D2), order("c", D3)])
    event = threading.Event()
    pipeline.server.before = lambda request: event.set() or time.sleep(3)
    return event


def during_extract(asked, launch):
    asked.clear()
    launched = launch()
    assert asked.wait(120)
    return launched


def worker_of(pipeline, run_id):
    with pipeline.instance() as instance:
        return int(
            next(
                e.dagster_event.pid
                for e in instance.all_logs(run_id)
                if e.step_key and e.dagster_event and e.dagster_event.pid
            )
        )


def is_gone(pid):
    state = subprocess.run(["ps", "-o", "stat=", "-p", str(pid)], capture_output=True, text=True)
    return state.stdout[:1] in ("", "Z")


@pytest.mark.parametrize("storage", ["sqlite", "postgres"])
def test_a_stop_is_prompt_and_for_good_and_every_retry_mends_the_day(
    request, storage, pipeline, checkout, asked
):
    if storage == "postgres":
        request.getfixturevalue("dagster_on_postgres")
    with running_dagster(checkout) as dagster:

        def stops(run_id):
            assert dagster.ended(run_id, 30) == "CANCELED"
            worker = worker_of(pipeline, run_id)
            eventually(lambda: is_gone(worker), 30)  # so nothing can wake up later

        for how in ("SAFE_TERMINATE", "MARK_AS_CANCELED_IMMEDIATELY")[
            : 2 if storage == "sqlite" else 1
        ]:
            run_id = during_extract(asked, lambda: dagster.launch(D1))
            dagster.ask(TERMINATE, id=run_id, how=how)
            stops(run_id)

        submitted = during_extract(asked, lambda: pipeline.backfill(D1, D3, "--submit"))
        dagster.ask(CANCEL_BACKFILL, id=submitted.out.strip().rpartition("/")[2])
        stops(dagster.runs()[0]["id"])

        pipeline.server.before = lambda request: asked.set() or Reply(503, b"")
        run_id = during_extract(asked, lambda: dagster.launch(D1))
        eventually(lambda: "will be retried" in pipeline("logs").out)
        started = time.monotonic()
        assert "1 run(s) cancelled. None is left" in pipeline("stop").out
        assert time.monotonic() - started < 20  # the retry was 30 s away
        stops(run_id)
        assert pipeline.states() == {}

        pipeline.server.before = lambda request: None
        for strategy in ("FROM_FAILURE", "FROM_ASSET_FAILURE"):
            pipeline.shop.put([order("b", D2, total="1.00")])
            run_id = dagster.launch(D1, D3)
            assert dagster.ended(run_id) == "FAILURE"
            assert ("FAILED", D2, D2) in dagster.colours("lake", "exports")
            pipeline.shop.put([order("b", D2, amounts=(str(len(strategy)),))])
            assert dagster.ended(dagster.re_execute(run_id, strategy)) == "SUCCESS"
            assert pipeline.exported(D2, "total") == [(len(strategy),)]
            for asset in (("ops", "quality_gate"), ("marts", "fct_orders"), ("lake", "exports")):
                assert dagster.colours(*asset) == [("MATERIALIZED", D1, D3)]

        pipeline.server.before = lambda request: asked.set() or time.sleep(3)
        worker = worker_of(pipeline, during_extract(asked, lambda: dagster.launch(D1)))
        os.killpg(dagster.process.pid, signal.SIGINT)  # Ctrl-C
        eventually(lambda: is_gone(worker), 30)


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_run_that_waits_for_a_lock_stops_too(pipeline):
    pipeline.run(D1)
    with pipeline.connection() as holder:
        holder.execute("begin; lock ops.write_lock")
        process = pipeline.spawn("run", "--date", D2)
        assert any("Waiting for" in line for line in process.stdout)
        assert "None is left" in pipeline("stop").out and process.wait(30) == 1
    assert pipeline.states() == {D1: "published"}
