"""Launch the chain as real Dagster runs, in this process or through the daemon."""

import signal
import time
from collections.abc import Sequence
from datetime import date
from typing import TYPE_CHECKING
from uuid import uuid4

from orders_pipeline.cli.shared import instance_of, print_table, say, show
from orders_pipeline.days import describe, stretches, utc_now

if TYPE_CHECKING:
    from dagster import DagsterInstance

    from orders_pipeline.settings import Settings

DAYS_SHOWN = 14


def launch(
    settings: "Settings",
    days: Sequence[date],
    from_step: str = "extract",
    *,
    submit: bool = False,
    reverse: bool = False,
    tags: dict[str, str] | None = None,
    summarize: bool = True,
) -> int:
    from orders_pipeline.dbt import process

    process.start()  # first, so that dbt loads while Dagster does

    from orders_pipeline import dagster_internals
    from orders_pipeline.alerts import runs
    from orders_pipeline.defs.factory import JOB, build_catalogue, build_definitions
    from orders_pipeline.settings import STEPS

    instance, catalogue = instance_of(settings), build_catalogue(settings)
    definitions = build_definitions(settings, echo=say, catalogue=catalogue)
    steps = [str(step) for step in STEPS]
    assets = [a.spec.key for a in catalogue.assets if a.step in steps[steps.index(from_step) :]]
    if submit or dagster_internals.monitor_fails_foreign_runs(instance):
        partitions = [str(day) for day in days]
        urgent = {"dagster/priority": "10"} if len(days) == 1 else {}
        backfill = dagster_internals.submit_backfill(
            instance, definitions, assets, partitions, (tags or {}) | urgent
        )
        show(
            f"Submitted {describe(days)} to the daemon: {settings.alerts.ui_url}/runs/b/{backfill}"
        )
        if reverse:
            say("--reverse has no effect here: the daemon chooses the order.")
        if dagster_internals.unhealthy_daemons(instance):
            say("No daemon is running; it will start when one does (`dagster dev`).")
        return 0

    runs.reap(instance, settings)
    signal.signal(signal.SIGINT, signal.default_int_handler)  # `orders stop` sends it, even under &
    job, started, run_ids = definitions.resolve_job_def(JOB), time.time(), []
    groups = stretches(days, settings.schedule.days_per_run)
    for group in reversed(groups) if reverse else groups:
        run_ids.append(run_id := str(uuid4()))
        say(f"Run {run_id[:8]}: {describe(group)}, from {from_step}")
        span = {runs.FIRST_DAY: str(group[0]), runs.LAST_DAY: str(group[-1])}
        partitions_tags = span if len(group) > 1 else {runs.ONE_DAY: str(group[0])}
        with runs.in_place(settings, run_id) as in_place:
            selection = None if from_step == STEPS[0] else assets
            run_tags = (tags or {}) | in_place | partitions_tags
            dagster_internals.execute_here(instance, job, selection, run_id, run_tags)
        run = instance.get_run_by_id(run_id)
        if run and not (
            run.is_success or (run.status == runs.Status.FAILURE and runs.is_explained(run))
        ):
            left = [day for day in days if (day <= group[-1] if reverse else day >= group[0])]
            return _stopped(settings, left, from_step)
    if summarize:
        _print_summary(settings, days)
    return _print_failures(settings, instance, run_ids, started)


def _stopped(settings: "Settings", left: list[date], from_step: str) -> int:
    from orders_pipeline.alerts.wording import rerun_commands

    say(
        "The run was stopped. To carry on:\n    "
        + "\n    ".join(rerun_commands(settings, left, from_step))
    )
    return 1


def _print_summary(settings: "Settings", days: Sequence[date]) -> None:
    from orders_pipeline.errors import Problem
    from orders_pipeline.warehouse import open_warehouse

    try:
        with open_warehouse(settings).reading(2) as db:
            columns, rows = db.result(
                """select order_day, currency, orders, gross, refunded, net
                from {marts}.sales_report where order_day in {days} order by 1, 2""",
                days=list(days[-DAYS_SHOWN:]),
            )
    except Problem:  # nothing is published, and the failure below says why
        return
    if rows:
        show(f"\nsales_report{' (demo)' * settings.is_demo}")
        print_table(columns, rows)


def _print_failures(
    settings: "Settings", instance: "DagsterInstance", run_ids: list[str], since: float
) -> int:
    from orders_pipeline.alerts import journal, observe, wording
    from orders_pipeline.alerts.incidents import State

    state, exported = State(), set()
    for _, entry in journal.read(instance, since):
        if entry.run_id in run_ids and entry.kind == "failed":
            observe.add(state, entry, utc_now())
        elif entry.run_id in run_ids and (entry.kind, entry.step) == ("done", "export"):
            exported.update(entry.days)
    if exported:
        show(f"\nPublished {describe(exported)} in {time.time() - since:.1f} s.")
    for incident in state.open:
        say(f"\n{wording.headline(settings, incident)}\n    {incident.evidence}")
        for action, commands in wording.recovery(settings, incident):
            say(f"{action}:\n    " + "\n    ".join(commands))
    return int(bool(state.open))
