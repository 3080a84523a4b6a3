"""One pass of the alerting: look, write what is owed to the outbox, and deliver it."""

import threading
from concurrent.futures import ThreadPoolExecutor
from datetime import datetime, timedelta

import dagster as dg
import httpx

from orders_pipeline import days
from orders_pipeline.alerts import github, incidents, observe, pagerduty, runs, slack, wording
from orders_pipeline.alerts.incidents import Incident, Message, State
from orders_pipeline.alerts.journal import Entry
from orders_pipeline.errors import Cause, UsageError, scrub
from orders_pipeline.settings import Settings
from orders_pipeline.settings.values import reveal

ESCALATIONS = ((timedelta(minutes=15), "lead"), (timedelta(minutes=45), "manager"))
NOTICES_PER_MESSAGE = 10


def notify(instance: dg.DagsterInstance, settings: Settings, now: datetime) -> State:
    runs.reap(instance, settings)
    with incidents.editing(instance, settings) as state:
        read_journal(instance, settings, state, now)
        observe.notice_slow_runs(state, instance, settings, now)
        observe.notice_lateness(state, instance, settings, now)
        observe.decide_paging(state, instance, settings, now)
        deliver(instance, settings, state, now)
        state.last_pass = now
        state.heartbeat_error = _beat(reveal(settings.alerts.heartbeat_url))
    return state


def _beat(url: str) -> str:
    try:
        if url:
            httpx.get(url, timeout=5).raise_for_status()
    except (httpx.HTTPError, httpx.InvalidURL) as error:
        return f"heartbeat: {type(error).__name__}"
    return ""


def read_journal(
    instance: dg.DagsterInstance, settings: Settings, state: State, now: datetime
) -> None:
    state.outbox += _notices(settings, observe.catch_up(state, instance, now))


def close_or_acknowledge(
    instance: dg.DagsterInstance,
    settings: Settings,
    now: datetime,
    incident_id: str | None,
    by: str,
    reason: str | None,
) -> list[Incident]:
    """With a reason, resolve the incident; without, acknowledge it, or all that are open."""
    with incidents.editing(instance, settings) as state:
        read_journal(instance, settings, state, now)
        chosen = [i for i in state.open if incident_id in (None, i.id)]
        if not chosen or (reason and len(chosen) > 1):
            listed = ", ".join(f"{i.id} ({i.key})" for i in state.open)
            raise UsageError(
                f"name an open incident: {listed}" if listed else "no incident is open"
            )
        for incident in chosen:
            _announce(settings, state, incident, now)
            if reason:
                incident.resolve(now, f"by {by}: {reason}")
            elif not incident.acknowledged_by:
                incident.acknowledged_by = by
                text = f"Acknowledged by {wording.inert(by)}."
                state.outbox.append(Message(text, incident_id=incident.id))
        deliver(instance, settings, state, now)
    return chosen


def tell(instance: dg.DagsterInstance, settings: Settings, now: datetime, text: str) -> list[str]:
    """Post to the failure channel at once, daemon or not. Returns what went wrong."""
    with incidents.editing(instance, settings) as state:
        state.outbox += _notices(settings, [Entry("news", now, text=text)])
        deliver(instance, settings, state, now)
    return state.delivery_errors


def deliver(instance: dg.DagsterInstance, settings: Settings, state: State, now: datetime) -> None:
    for incident in state.incidents:
        _announce(settings, state, incident, now)
    saving = threading.Lock()

    def save() -> None:
        with saving:
            incidents.save(instance, state)

    save()  # what is owed is on record before anything is sent
    with ThreadPoolExecutor() as pool:  # side by side, so that a dead channel delays no other
        sent = [
            pool.submit(channel.send, settings, state, save)
            for channel in (pagerduty, slack, github)
        ]
    state.delivery_errors = [scrub(error) for channel in sent for error in channel.result()]


def _announce(settings: Settings, state: State, incident: Incident, now: datetime) -> None:
    def post(text: str) -> None:
        state.outbox.append(Message(text, incident_id=incident.id))

    health = incident.cause == Cause.HEALTH  # one message, and silence is its all-clear
    if incident.resolved_at:
        if incident.announced != "resolved" and not health:
            resolved = f"Resolved: {wording.inert(incident.resolution)}."
            if incident.announced:
                post(resolved)
            else:  # it came and went between two passes
                title = f"[{settings.env}] {wording.ADVICE[incident.cause].title}"
                post(f"{title}\n```{wording.inert(incident.evidence[:500])}```\n{resolved}")
        incident.announced = "resolved"
        return

    by_mention = incident.paged_at and (
        incident.pagerduty_refused or not settings.pagerduty.routing_key
    )
    paged = f"paged for {incident.paged_for}" if by_mention else ""
    flags = f"{incident.cause} {paged} {'late' * incident.late}"
    news = "health" if health else f"{days.describe(incident.days)} |{flags}"
    if news != incident.announced:
        calls = by_mention and paged not in incident.announced and not incident.acknowledged_by
        call = f"{wording.mention(settings.contacts.on_call)} " if calls else ""
        update = "Update: " if incident.announced else ""
        post(f"{call}{update}{wording.page(settings, incident, slack=True)}".strip())
        incident.announced = news

    for after, role in ESCALATIONS[incident.escalations :]:
        if (
            by_mention
            and incident.paged_at
            and not incident.acknowledged_by
            and now >= incident.paged_at + after
        ):
            incident.escalations += 1
            who = wording.mention(getattr(settings.contacts, role)) or f"The {role}"
            ack = wording.escape(wording.command(settings, f"ack {incident.id}"))
            post(f"{who}: no one has taken this in {after.seconds // 60} minutes. Take it: `{ack}`")


def _notices(settings: Settings, entries: list[Entry]) -> list[Message]:
    def line(entry: Entry) -> str:
        about = " ".join(filter(None, [entry.step, days.describe(entry.days)[:200]]))
        text = entry.text[:300] if entry.kind == "notice" else entry.text
        return wording.inert(f"[{settings.env}] {about}{': ' * bool(about)}{text}")

    messages = [Message(line(entry)) for entry in entries if entry.kind == "news"]
    if lines := [line(entry) for entry in entries if entry.kind == "notice"]:
        more = len(lines) - NOTICES_PER_MESSAGE
        tail = [f"…and {more} more, in the asset ops/journal."] * (more > 0)
        messages.append(Message("\n".join(lines[:NOTICES_PER_MESSAGE] + tail), "retry"))
    return messages
