"""Through a real webserver, daemon and browser."""

import json
import os
import re
import shutil
import time

import pytest
from playwright.sync_api import expect, sync_playwright

from orders_pipeline.defs.factory import build_definitions
from orders_pipeline.demo.server import Reply
from orders_pipeline.settings.model import Faults
from tests.driver import ROOT, day_plus, order, orders
from tests.servers.dagster import eventually, running_dagster

DAYS = """query($path: [String!]!) {assetNodeOrError(assetKey: {path: $path}) {... on AssetNode {
    assetPartitionStatuses {... on TimePartitionStatuses {ranges {status startKey endKey}}}}}}"""
QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
)


@pytest.fixture
def checkout(pipeline):
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, pipeline.folder)
    return pipeline.folder


@pytest.fixture
def page(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page(viewport={"width": 1400, "height": 800})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
        browser.close()


def colours(dagster, *path):
    ranges = dagster.ask(DAYS, path=path)["assetPartitionStatuses"]["ranges"]
    return [(r["status"], r["startKey"], r["endKey"]) for r in ranges]


def test_a_backfill_from_the_ui_shows_only_its_bad_day_in_red(pipeline, receivers, checkout, page):
    days = [day_plus(pipeline.due, n) for n in range(-6, 1)]
    pipeline.set(start_date=days[0])
    for day in days:
        pipeline.shop.put(orders(20, day, day))
    pipeline.shop.put([order("bad", days[3], total="1.00")])
    pipeline.run(days[-1])

    with running_dagster(checkout) as dagster:
        assert len(dagster.runs()) == 1  # the command line's
        page.goto(f"{dagster.url}/locations/orders/jobs/orders_chain")
        page.get_by_role("button", name="Materialize all").click()
        page.get_by_role("button", name="All", exact=True).click()
        page.get_by_role("button", name="Launch backfill").click()
        failed, _ = dagster.finished_runs(2)

        assert colours(dagster, "marts", "fct_orders") == [
            ("MATERIALIZED", days[0], days[2]),
            ("FAILED", days[3], days[3]),
            ("MATERIALIZED", days[4], days[6]),
        ]
        page.goto(f"{dagster.url}/assets/marts/fct_orders?view=partitions")
        expect(page.get_by_text("Failed (1)")).to_be_visible()
        expect(page.get_by_text("Materialized (6)")).to_be_visible()
        page.screenshot(path=checkout / "partitions.png")

        (alert,) = eventually(lambda: [m for m in receivers.threads if "F4" in m["text"]])
        assert days[3] in alert["text"] and alert["at"] - failed["endTime"] < 60 and receivers.beats
        assert re.search(r"ok +daemon", pipeline("doctor", expect=None).out)

        # A run that fails at its export resumes there, with no second fetch.
        exports = pipeline.home / "lake/exports"
        shutil.rmtree(exports)
        exports.touch()
        pipeline.run(days[-1], expect=1)
        exports.unlink()
        requests = len(pipeline.server.listings)
        page.goto(f"{dagster.url}/runs/{dagster.runs()[0]['id']}")
        page.get_by_role("button", name=re.compile("Re-execute")).locator(
            "xpath=following::button[1]"
        ).click()
        page.get_by_role("menuitem", name="From failure").click()
        assert dagster.finished_runs(4)[0]["status"] == "SUCCESS"
        assert len(pipeline.server.listings) == requests and len(pipeline.exported(days[-1])) == 20

        schedules = "{repositoriesOrError {... on RepositoryConnection {nodes {schedules {name scheduleState {status}}}}}}"

        def nightly():
            found = dagster.ask(schedules)["nodes"][0]["schedules"]
            return next(s["scheduleState"]["status"] for s in found if s["name"] == "nightly")

        start = 'mutation {startSchedule(scheduleSelector: {repositoryName: "__repository__", repositoryLocationName: "orders", scheduleName: "nightly"}) {__typename}}'
        dagster.ask(start)
        pipeline("pause")
        assert nightly() == "STOPPED"
        pipeline("resume")
        assert nightly() == "RUNNING"

    with running_dagster(checkout, ("orders", "dev")) as dagster:
        assert len(dagster.runs()) == 4


@pytest.mark.parametrize("engine", ["postgres"])
def test_concurrent_runs_on_dagster_postgres_s3_and_a_postgres_warehouse(
    pipeline, postgres, aws, receivers, checkout
):
    days = [day_plus(pipeline.due, n) for n in range(-3, 1)]
    (home := checkout / "instance").mkdir()
    shutil.copy(ROOT / "deploy/dagster.yaml", home)
    os.environ.update(DAGSTER_HOME=str(home), DAGSTER_POSTGRES_URL=postgres.create_database())
    pipeline.use_s3(aws)
    pipeline.set(start_date=days[0], schedule__days_per_run=2, source__paging__size=10)
    pipeline.server.faults = Faults(requests_per_second=10)
    for day in days:
        pipeline.shop.put(orders(40, day, day))
    pipeline("notify")  # creates Dagster's tables before several processes want them

    def until_both_runs_are_fetching(request):
        def asked():
            return {query.get("created_since", "")[:10] for query in pipeline.server.listings}

        eventually(lambda: asked() & set(days[:2]) and asked() & set(days[2:]), 50)

    pipeline.server.before = until_both_runs_are_fetching
    runbook = (ROOT / "docs/runbook.md").read_text()
    mutation, variables = re.search(
        r"```graphql\n(.*?)```.*?```json\n(.*?)```", runbook, re.DOTALL
    ).groups()
    with running_dagster(checkout) as dagster:
        launched = dagster.ask(mutation, **json.loads(variables) | {"days": days})
        assert launched["__typename"] == "LaunchBackfillSuccess", launched
        runs = dagster.finished_runs(2)
        assert [run["status"] for run in runs] == ["SUCCESS"] * 2
        assert max(run["startTime"] for run in runs) < min(run["endTime"] for run in runs)
        assert pipeline.report() == {(day, "EUR"): (40, 400, 0) for day in days}
        assert all(len(pipeline.exported(day)) == 40 for day in days)

        # The scheduled reconcile hands its repair to the daemon, as --submit does.
        pipeline.shop.delete(f"{days[0]}1")
        with pipeline.instance() as instance:
            build_definitions(pipeline.settings).resolve_job_def(
                "reconcile_counts"
            ).execute_in_process(instance=instance)
        eventually(lambda: any("reconcile mended" in text for text in receivers.said()))
        assert len(pipeline.exported(days[0])) == 39

        hung = []
        pipeline.server.before = lambda request: (
            hung.append(time.sleep(0.5)) or Reply(503, b"", (("Retry-After", "30"),))
        )
        assert "Submitted" in pipeline.backfill(days[0], days[-1], "--submit").out
        eventually(lambda: hung)
        assert "1 backfill(s)" in pipeline("stop").out
        assert all(run["endTime"] for run in dagster.runs()) and "CANCELED" in str(dagster.runs())
        assert not pipeline("notify", "--json").json["incidents"]
