"""Several runs at once, with everything as in production but Redshift."""

import json
import re

import pytest

from orders_pipeline.settings.model import Faults
from tests.driver import ROOT, day_plus, orders
from tests.servers.dagster import eventually, running_dagster


@pytest.mark.parametrize("engine", ["postgres"])
def test_concurrent_runs_on_dagster_postgres_s3_and_a_postgres_warehouse(
    pipeline, aws, receivers, checkout, dagster_on_postgres
):
    days = [day_plus(pipeline.due, n) for n in range(-1, 1)]
    pipeline.use_s3(aws)
    pipeline.set(start_date=days[0], source__paging__size=10)
    pipeline.server.faults = Faults(requests_per_second=10)
    for day in days:
        pipeline.shop.put(orders(40, day, day))

    def until_both_runs_are_fetching(request):
        def days_asked_for():
            return {query.get("created_since", "")[:10] for query in pipeline.server.listings} - {
                ""
            }

        eventually(lambda: len(days_asked_for()) > 1, 50)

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
        pipeline.launch("reconcile_counts")
        eventually(lambda: any("reconcile mended" in text for text in receivers.said()))
        assert len(pipeline.exported(days[0])) == 39
