"""What Dagster knows of the chain's runs, and how to stop them."""

import fcntl
import os
import signal
import socket
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from datetime import date
from pathlib import Path

import dagster as dg

from orders_pipeline import dagster_internals
from orders_pipeline.days import span
from orders_pipeline.settings import Settings

FACTS = dg.AssetKey(["marts", "fct_orders"])
EXPORTS = dg.AssetKey(["lake", "exports"])

FIRST_DAY, LAST_DAY = "dagster/asset_partition_range_start", "dagster/asset_partition_range_end"
ONE_DAY = "dagster/partition"
NIGHTLY = "orders/nightly"
BACKFILL = "orders/backfill"
CATCH_UP = "orders/catch_up"
REPAIR = "orders/repair"
EXPLAINED = "orders/explained"  # the run failed on purpose, and the journal says why
IN_PLACE = "orders/in_place"  # the host and process of a run that `orders` executes itself

Status = dg.DagsterRunStatus
WORKING = [Status.STARTING, Status.STARTED, Status.CANCELING]
UNFINISHED = [Status.QUEUED, Status.NOT_STARTED, *WORKING]


def days_of(run: dg.DagsterRun) -> list[date]:
    first, last = (run.tags.get(tag) or run.tags.get(ONE_DAY) for tag in (FIRST_DAY, LAST_DAY))
    try:
        return span(date.fromisoformat(first or ""), date.fromisoformat(last or ""))
    except ValueError:
        return []


def is_backfill(run: dg.DagsterRun) -> bool:
    return BACKFILL in run.tags or CATCH_UP in run.tags or len(days_of(run)) > 1


# These tags hold their run's id, because a re-execution inherits its parent's tags.
def mark_explained(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.add_run_tags(run_id, {EXPLAINED: run_id})


def is_explained(run: dg.DagsterRun) -> bool:
    return run.tags.get(EXPLAINED) == run.run_id


def is_in_place(run: dg.DagsterRun) -> bool:
    return run.tags.get(IN_PLACE, "").endswith(run.run_id)


def unfinished(instance: dg.DagsterInstance) -> list[dg.RunRecord]:
    return list(instance.get_run_records(dg.RunsFilter(statuses=UNFINISHED)))


def newest_for(instance: dg.DagsterInstance, day: date | None) -> dg.DagsterRun | None:
    cursor = None
    while runs := instance.get_runs(limit=200, cursor=cursor):
        for run in runs:
            if (days := days_of(run)) and (day is None or day in days):
                return run
        cursor = runs[-1].run_id
    return None


def producer(instance: dg.DagsterInstance, asset: dg.AssetKey, day: date) -> str | None:
    """The run that last made the asset for that day."""
    wanted = dg.AssetRecordsFilter(asset, asset_partitions=[str(day)])
    return next((r.run_id for r in instance.fetch_materializations(wanted, limit=1).records), None)


def has(instance: dg.DagsterInstance, asset: dg.AssetKey, day: date) -> bool:
    """For that very day: Dagster's freshness policies would count a backfill of last year."""
    return producer(instance, asset, day) is not None


def _lock_path(settings: Settings, run_id: str) -> Path:
    return settings.data_dir / "running" / run_id


@contextmanager
def in_place(settings: Settings, run_id: str) -> Iterator[dict[str, str]]:
    """Holds a lock that dies with this process, and yields the tags that point to it."""
    path = _lock_path(settings, run_id)
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("w") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        # The daemon cannot retry a run that it did not launch.
        yield {
            IN_PLACE: f"{socket.gethostname()} {os.getpid()} {run_id}",
            "dagster/max_retries": "0",
        }
        path.unlink()


def _local_pid(run: dg.DagsterRun) -> int | None:
    host, pid, _ = run.tags[IN_PLACE].split()
    return int(pid) if host == socket.gethostname() else None


def reap(instance: dg.DagsterInstance, settings: Settings) -> None:
    """Dagster would leave a killed in-place run STARTED for ever, taking a place in the queue."""
    for path in (settings.data_dir / "running").glob("*"):
        with suppress(BlockingIOError, FileNotFoundError), path.open() as file:
            fcntl.flock(file, fcntl.LOCK_EX | fcntl.LOCK_NB)
            if run := instance.get_run_by_id(path.name):
                if run.status == Status.CANCELING:
                    instance.report_run_canceled(run)
                elif not run.is_finished:
                    instance.report_run_failed(run, "The process that ran it was killed.")
                path.unlink()


def cancel_all(
    instance: dg.DagsterInstance, settings: Settings, patience: float
) -> tuple[int, list[str]]:
    """How many runs were told to stop, and the ids of those that have not."""
    told: set[str] = set()
    deadline = time.monotonic() + patience
    while True:
        reap(instance, settings)
        runs = [record.dagster_run for record in unfinished(instance)]
        if not runs or time.monotonic() > deadline:
            return len(told), [run.run_id for run in runs]
        for run in (run for run in runs if run.status != Status.CANCELING):
            told.add(run.run_id)
            # One that is cut down while it starts looks like a crash: no incident, and no retry.
            instance.add_run_tags(run.run_id, {EXPLAINED: run.run_id, "dagster/max_retries": "0"})
            with suppress(Exception):  # a run that is still starting is told again next round
                if not is_in_place(run):
                    dagster_internals.cancel_launched_run(instance, run.run_id)
                    continue
                instance.report_run_canceling(run)  # on another host, it stops at its next step
                if pid := _local_pid(run):
                    os.kill(pid, signal.SIGINT)
        time.sleep(0.5)
