"""Make a stop end a run soon, and for good."""

import signal
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress

import dagster as dg

from orders_pipeline.dagster_internals import backfills
from orders_pipeline.runs import tags

Status = dg.DagsterRunStatus
SECONDS_BETWEEN_LOOKS = 1


class Stopped(dg.DagsterError, dg.DagsterExecutionInterruptedError):
    """A retry policy retries a plain interrupt, but lets any `DagsterError` through."""


def _is_told_to_stop(instance: dg.DagsterInstance, run_id: str) -> bool:
    run = instance.get_run_by_id(run_id)
    if not run or run.status == Status.CANCELING or run.is_finished:
        return True
    backfill, launcher = run.tags.get(tags.BACKFILL_ID), run.tags.get(tags.LAUNCHED_BY)
    if (backfill and backfills.is_cancelled(instance, backfill)) or (
        launcher and tags.is_in_place(run) and _is_told_to_stop(instance, launcher)
    ):
        instance.report_run_canceling(run)  # the daemon would take half a minute to pass it on
        return True
    return False


@contextmanager
def interrupts_as_stops(op: dg.OpExecutionContext) -> Iterator[None]:
    try:
        yield
    except (dg.DagsterExecutionInterruptedError, KeyboardInterrupt):
        _is_told_to_stop(op.instance, op.run.run_id)  # so that it ends as canceled, if it was
        raise Stopped("The run was stopped.") from None


@contextmanager
def stoppable(
    op: dg.OpExecutionContext, unblock: Callable[[], None] = lambda: None
) -> Iterator[None]:
    """The run's status is watched too, because not every stop comes with a signal.

    `unblock` ends any wait that a signal does not.
    """
    done, stopping = threading.Event(), threading.Event()
    worker = threading.current_thread()

    def watch() -> None:
        while not done.wait(SECONDS_BETWEEN_LOOKS):
            with suppress(Exception):  # Dagster's storage may be away for a moment
                if not stopping.is_set() and _is_told_to_stop(op.instance, op.run.run_id):
                    stopping.set()
                    if worker is threading.main_thread() and worker.ident and not done.is_set():
                        signal.pthread_kill(worker.ident, signal.SIGINT)
                if stopping.is_set():
                    unblock()

    with interrupts_as_stops(op):
        try:
            if _is_told_to_stop(op.instance, op.run.run_id):
                raise Stopped
            threading.Thread(target=watch, daemon=True).start()
            yield
            if stopping.is_set():
                raise Stopped
        finally:
            done.set()


def wait_to_retry(op: dg.OpExecutionContext, policy: dg.RetryPolicy) -> dg.RetryRequested:
    """The op waits out the policy's delay itself: Dagster's own wait is deaf to a stop."""
    with stoppable(op):
        time.sleep(policy.calculate_delay(op.retry_number + 1))
    return dg.RetryRequested(policy.max_retries)
