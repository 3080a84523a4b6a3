"""One pass of the alerting: read the journal, write what is owed to the outbox, and deliver it."""

import threading
from collections.abc import Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from datetime import datetime

import dagster as dg
import httpx

from orders_pipeline.alerts import (
    board,
    github,
    incidents,
    mirror,
    observe,
    pagerduty,
    shared_cause,
    slack,
)
from orders_pipeline.alerts.announce import announce, notices
from orders_pipeline.alerts.incidents import State
from orders_pipeline.alerts.lateness import decide_paging
from orders_pipeline.errors import scrub
from orders_pipeline.settings import Settings
from orders_pipeline.settings.values import reveal


@contextmanager
def incident_pass(
    instance: dg.DagsterInstance, settings: Settings, now: datetime
) -> Iterator[State]:
    """Yields the incidents, up to date and locked. Whatever is changed is then announced."""
    with incidents.editing(instance, settings) as state:
        state.outbox += notices(settings, observe.catch_up(state, instance, settings, now))
        yield state
        decide_paging(state, instance, settings, now)
        shared_cause.follow(state, instance, settings, now)
        for incident in state.incidents:
            announce(settings, state, incident, now)
        _deliver(instance, settings, state)
        board.show(instance, settings, state)
        mirror.save(settings, state)


def _deliver(instance: dg.DagsterInstance, settings: Settings, state: State) -> None:
    saving = threading.Lock()

    def save() -> None:
        with saving:
            incidents.save(instance, settings, state)

    save()  # what is owed is on record before anything is sent
    with ThreadPoolExecutor() as pool:  # side by side, so that a dead channel delays no other
        channels = (pagerduty, slack, github)
        sent = [pool.submit(channel.send, settings, state, save) for channel in channels]
    state.delivery_errors = [scrub(error) for channel in sent for error in channel.result()]


def beat(settings: Settings) -> str:
    """Check in with the outside service that notices a dead daemon. Returns what went wrong."""
    try:
        if url := reveal(settings.alerts.heartbeat_url):
            httpx.get(url, timeout=5).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"heartbeat: {type(error).__name__}"
    return ""
