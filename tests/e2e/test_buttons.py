"""The UI's buttons, pressed in Chromium. Each screen is saved in the test's folder."""

import re
import threading
import time

import pytest
from playwright.sync_api import expect

from tests.driver import day_plus, order, orders
from tests.servers.dagster import LOCATION, eventually, running_dagster

BACKFILLS = """{partitionBackfillsOrError {... on PartitionBackfills {results {id status
    partitionStatusCounts {runStatus count}}}}}"""


@pytest.fixture
def look(page, checkout):
    def at(name, *texts):
        for text in texts:
            expect(page.get_by_text(text).first).to_be_visible()
        page.screenshot(path=checkout / f"{name}.png")

    return at


def shop_of(pipeline, count, bad):
    days = [day_plus(pipeline.due, n) for n in range(1 - count, 1)]
    pipeline.set(start_date=days[0])
    for day in days:
        pipeline.shop.put(orders(20, day, day))
    pipeline.shop.put([order("bad", days[bad], total="1.00")])
    return days


def launch_backfill(page, url):
    page.goto(url)
    page.get_by_role("button", name="Materialize all").click()
    page.get_by_role("button", name="All", exact=True).click()
    page.get_by_role("button", name="Launch backfill").click()


def newest_backfill(dagster):
    return dagster.ask(BACKFILLS)["results"][0]


def re_execute_backfill_from_failure(page, dagster):
    eventually(lambda: newest_backfill(dagster)["status"] == "COMPLETED_FAILED")
    page.goto(f"{dagster.url}/runs/b/{newest_backfill(dagster)['id']}")
    expect(page.get_by_text("Partition selection")).to_be_visible()
    page.get_by_role("button").filter(has=page.get_by_label("expand_more")).first.click()
    page.get_by_role("menuitem", name="Re-execute from failure").click()


def test_a_backfill_of_assets_shows_its_one_bad_day_and_its_retry_fetches_that_again(
    pipeline, receivers, checkout, page, look
):
    days = shop_of(pipeline, 10, bad=3)
    pipeline.run(days[-1])
    with running_dagster(checkout) as dagster:
        assert len(dagster.runs()) == 1  # the command line's
        launch_backfill(page, f"{dagster.url}/locations/orders/asset-groups/orders")
        failed, _ = dagster.finished_runs(2)
        assert dagster.colours("marts", "fct_orders") == [
            ("MATERIALIZED", days[0], days[2]),
            ("FAILED", days[3], days[3]),
            ("MATERIALIZED", days[4], days[9]),
        ]
        page.goto(f"{dagster.url}/assets/marts/fct_orders?view=partitions")
        look("partitions", "Failed (1)", "Materialized (9)")
        page.goto(
            f"{dagster.url}/assets/staging/int_orders_dedup?view=checks&checkDetail=totals_add_up"
        )
        look("check", "This is a blocking asset check")
        page.get_by_role("tab", name="Partitions").last.click()
        page.get_by_text(days[3]).first.click()
        look("check-days", "Failed (1)", "Passed (9)", "1.0000")
        page.goto(f"{dagster.url}/runs/{failed['id']}?logs=type%3ASTEP_FAILURE")
        look("run", f"Quality gate at quality: {days[3]}", "From failure")

        (alert,) = eventually(lambda: [m for m in receivers.threads if "F4" in m["text"]])
        assert days[3] in alert["text"] and alert["at"] - failed["endTime"] < 60 and receivers.beats
        assert re.search(r"ok +daemon", pipeline("doctor", expect=None).out)
        time.sleep(15)  # until the alerts sensor has ticked with the incident open
        page.goto(f"{dagster.url}/locations/orders/sensors/alerts")
        page.get_by_role("button", name="View logs").first.click()
        look("sensor", "See the failing orders")

        pipeline.shop.put([order("bad", days[3])])
        re_execute_backfill_from_failure(page, dagster)
        assert dagster.finished_runs(3)[0]["status"] == "SUCCESS"
        assert dagster.colours("lake", "exports") == [("MATERIALIZED", days[0], days[9])]
        assert len(pipeline.exported(days[3])) == 21

    with running_dagster(checkout, ("orders", "dev")) as dagster:
        assert len(dagster.runs()) == 3


def test_a_backfill_from_the_jobs_page_counts_its_days_and_can_be_retried(
    pipeline, checkout, page, look
):
    days = shop_of(pipeline, 3, bad=1)
    with running_dagster(checkout) as dagster:
        launch_backfill(page, f"{dagster.url}/locations/orders/jobs/orders_chain")
        dagster.finished_runs(3)
        counts = {
            c["runStatus"]: c["count"] for c in newest_backfill(dagster)["partitionStatusCounts"]
        }
        assert counts == {"SUCCESS": 2, "FAILURE": 1}
        pipeline.shop.put([order("bad", days[1])])
        re_execute_backfill_from_failure(page, dagster)
        assert dagster.finished_runs(4)[0]["status"] == "SUCCESS"
        assert dagster.colours("lake", "exports") == [("MATERIALIZED", days[0], days[2])]
        page.goto(f"{dagster.url}/runs")
        look("runs", "Backfill")


def test_on_call_works_from_the_browser_alone(pipeline, receivers, checkout, page, look):
    (day,) = shop_of(pipeline, 1, bad=0)
    pipeline.set(env="staging")  # so that the schedules start on
    pipeline.run(day, expect=1)
    with running_dagster(checkout) as dagster:

        def press(link, *typed):
            """Follow the incident's link, fill in its blanks, and launch it."""
            page.goto(f"{dagster.url}/assets/ops/incidents")
            page.get_by_text("[Show Markdown]").first.click()
            look("incident", "Quality gate")
            url = page.get_by_role("link", name=link).get_attribute("href")
            for text in typed:
                url = url.replace("%27%27", text, 1)
            page.goto(url.replace("http://127.0.0.1:3000", dagster.url))
            page.get_by_role("button", name="Launch Run").click()
            look(link, "RUN_SUCCESS")

        eventually(lambda: receivers.actions)
        press("Acknowledge", "Ada")
        press("Override", "Ada", "testing")
        assert len(pipeline.exported(day)) == 20
        eventually(lambda: receivers.actions == ["trigger", "acknowledge", "resolve"])

        # A run that fails at its export resumes there, with no second fetch.
        (exports := pipeline.home / "lake/exports").rename(pipeline.home / "aside")
        exports.touch()
        pipeline.run(day, expect=1)
        exports.unlink()
        requests = len(pipeline.server.listings)
        page.goto(f"{dagster.url}/runs/{dagster.runs()[0]['id']}")
        page.get_by_role("button", name=re.compile("Re-execute")).locator(
            "xpath=following::button[1]"
        ).click()
        page.get_by_role("menuitem", name="From failure").click()
        assert dagster.finished_runs(4)[0]["status"] == "SUCCESS"
        assert len(pipeline.server.listings) == requests and len(pipeline.exported(day)) == 20

        asked, pressed = threading.Event(), threading.Event()

        def hold_until_pressed(request):
            asked.set()
            pressed.wait()
            time.sleep(3)

        pipeline.server.before = hold_until_pressed
        run_id = dagster.launch(day)
        assert asked.wait(90)
        page.goto(f"{dagster.url}/runs/{run_id}")
        page.get_by_role("button", name="Terminate").click()
        page.get_by_role("button", name="Terminate 1 run").click()
        pressed.set()
        assert dagster.ended(run_id, 30) == "CANCELED"
        look("terminated", "Canceled")

        def switches():
            return [dagster.schedule(name)["status"] for name in ("nightly", "reconcile_counts")]

        stop = "mutation($id: String!) {stopRunningSchedule(id: $id) {__typename}}"
        dagster.ask(stop, id=dagster.schedule("reconcile_counts")["id"])
        assert "paused until" in pipeline("pause", "--until", "2d").out
        assert (
            switches() == ["STOPPED", "STOPPED"]
            and "paused until" in pipeline("status", expect=None).out
        )
        page.goto(f"{dagster.url}/locations/orders/schedules/nightly")
        expect(
            page.get_by_role("switch").or_(page.get_by_role("checkbox")).first
        ).not_to_be_checked()
        look("paused")
        pipeline("resume")
        assert switches() == ["RUNNING", "STOPPED"]

        pipeline(
            "pause",
            "--until",
            f"{time.strftime('%Y-%m-%dT%H:%M:%S', time.gmtime(time.time() + 5))}",
        )
        assert switches()[0] == "STOPPED"
        eventually(lambda: switches() == ["RUNNING", "STOPPED"])

        start = "mutation($s: ScheduleSelector!) {startSchedule(scheduleSelector: $s) {__typename}}"
        pipeline("pause")
        dagster.ask(start, s=LOCATION | {"scheduleName": "nightly"})
        assert "schedule is on" in pipeline("status", expect=None).out
