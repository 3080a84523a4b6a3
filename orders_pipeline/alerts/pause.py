"""Pausing the schedules that write: for good, as the UI's switch does, or until a time."""

from datetime import UTC, datetime

import dagster as dg

from orders_pipeline.dagster_internals import is_running, recall, remember, switch_schedules
from orders_pipeline.settings import Settings

KEY = "orders/paused_until"
NIGHTLY_SCHEDULE = "nightly"
SCHEDULES = (NIGHTLY_SCHEDULE, "reconcile_counts", "reconcile_contents")
FOR_GOOD = datetime.max.replace(tzinfo=UTC)


def pause(instance: dg.DagsterInstance, until: datetime | None) -> None:
    switch_schedules(instance, SCHEDULES, on=until is not None)
    # Before a daemon has run there is no switch to turn, so the schedules read this instead.
    has_switch = is_running(instance, NIGHTLY_SCHEDULE) is not None
    moment = until or (None if has_switch else FOR_GOOD)
    remember(instance, KEY, moment.isoformat() if moment else "")


def resume(instance: dg.DagsterInstance, now: datetime) -> None:
    switch_schedules(instance, SCHEDULES, on=True)
    if until := held_until(instance, now):  # a planned pause still excuses the night it covered
        remember(instance, KEY, "" if until == FOR_GOOD else now.isoformat())


def held_until(instance: dg.DagsterInstance, now: datetime) -> datetime | None:
    text = recall(instance, KEY)
    return datetime.fromisoformat(text) if text and datetime.fromisoformat(text) > now else None


def lateness_is_planned(instance: dg.DagsterInstance, due_at: datetime) -> bool:
    """Whether `pause --until` covered the run that was due at that time."""
    return held_until(instance, due_at) not in (None, FOR_GOOD)


def why_off(instance: dg.DagsterInstance, settings: Settings, now: datetime) -> str | None:
    until, running = held_until(instance, now), is_running(instance, NIGHTLY_SCHEDULE)
    if until and until != FOR_GOOD:
        return f"paused until {until.astimezone(settings.zone):%Y-%m-%d %H:%M %Z}"
    if until or running is False:
        return "paused"
    return "off (a real source in dev)" if running is None and not settings.runs_unasked else None
