"""Open, grow and resolve incidents from what Dagster has recorded. Needs no warehouse."""

import time
from datetime import UTC, date, datetime

import dagster as dg

from orders_pipeline.alerts import journal, pause, runs, wording
from orders_pipeline.alerts.incidents import Incident, Message, State, Trouble
from orders_pipeline.alerts.journal import Entry
from orders_pipeline.days import ONE_DAY, at_time
from orders_pipeline.errors import Cause, scrub
from orders_pipeline.settings import Settings

OVERLAP = 120  # seconds read twice, for events that other machines commit late
FIRST_LOOK_BACK = 7 * 86_400
SYMPTOMS = (Cause.LATE, Cause.SLOW)
LONG = 30 * 86_400


def catch_up(state: State, instance: dg.DagsterInstance, now: datetime) -> list[Entry]:
    """Apply what has happened since the last look. Returns the entries that are only news."""
    started = time.time()
    since = state.read_until - OVERLAP if state.read_until else started - FIRST_LOOK_BACK
    found = sorted([*journal.read(instance, since), *_crashes(instance, since)], key=lambda e: e[0])
    fresh = [entry for at, entry in found if state.first_sight(entry.id, at + 2 * OVERLAP)]
    for entry in fresh:
        if entry.kind == "failed":
            add(state, entry, now)
        elif entry.kind == "done":
            _clear(state, entry, now)
    state.read_until = started
    state.seen = {key: until for key, until in state.seen.items() if until > started}
    return [entry for entry in fresh if entry.kind in ("notice", "news")]


def add(state: State, entry: Entry, now: datetime) -> Incident:
    # An analyst's model has its own incident, so that it never keeps a page open.
    key = entry.cause + (":models" if entry.step == "models" else "")
    symptom = None if entry.step == "models" else _take_symptoms(state, entry, key, now)
    incident = state.find_or_open(key, entry.cause, entry.at, now)
    if symptom and symptom is not incident:
        incident.late |= symptom.late
    days: list[date | None] = [*entry.days] or [None]
    incident.troubles = [t for t in incident.troubles if t.step != entry.step or t.day not in days]
    incident.troubles += [
        Trouble(entry.step, day, entry.at, entry.run_id, entry.resume_from, entry.backfill)
        for day in days
    ]
    incident.evidence = entry.text
    incident.wrong_data |= entry.wrong_data
    return incident


def _take_symptoms(state: State, entry: Entry, key: str, now: datetime) -> Incident | None:
    """Lateness or slowness that came first becomes part of its cause's incident."""
    taken, days = None, set(entry.days)
    for other in (i for i in state.open if i.key != key and days & set(i.days)):
        is_symptom = other.cause in SYMPTOMS and entry.cause != Cause.LATE
        if is_symptom and not any(incident.key == key for incident in state.open):
            other.key, other.cause = key, entry.cause  # it keeps its thread and its page
            return other
        left = [t for t in other.troubles if t.day not in days or (t.run_id and not is_symptom)]
        if left != other.troubles:
            taken, other.troubles = other, left
            if not left:
                other.resolve(now, f"it goes on as {entry.cause}")
    return taken


def _clear(state: State, entry: Entry, now: datetime) -> None:
    days: set[date | None] = {*entry.days} or {None}
    for incident in state.open:
        left = [t for t in incident.troubles if t.step != entry.step or t.day not in days]
        if incident.days and not any(trouble.day for trouble in left):
            left = []  # the cause is mended, though a weekly job has yet to show it
        if incident.troubles and not left:
            incident.resolve(max(incident.opened_at, min(entry.at, now)), f"{entry.step} succeeded")
        incident.troubles = left


def _crashes(instance: dg.DagsterInstance, since: float) -> list[tuple[float, Entry]]:
    """Failed runs that could not say why themselves."""
    after = datetime.fromtimestamp(since, UTC)
    failed = dg.RunsFilter(statuses=[runs.Status.FAILURE], updated_after=after)
    entries = []
    for record in instance.get_run_records(failed, limit=500):
        run, ended = record.dagster_run, record.end_time or record.update_timestamp.timestamp()
        if runs.is_explained(run) or ended < since:
            continue
        events = instance.get_records_for_run(run.run_id, of_type=dg.DagsterEventType.RUN_FAILURE)
        text = " ".join(event.event_log_entry.message for event in events.records)
        entry = _about(
            instance, run, Cause.KILLED, scrub(text)[:1000], datetime.fromtimestamp(ended, UTC)
        )
        entry.id = f"crash:{run.run_id}"
        if run.tags.get("dagster/will_retry") == "true":
            entry.kind, entry.text = "notice", f"a run crashed and is being retried: {entry.text}"
        entries.append((ended, entry))
    return entries


def _about(
    instance: dg.DagsterInstance, run: dg.DagsterRun, cause: Cause, text: str, at: datetime
) -> Entry:
    days = runs.days_of(run)
    entry = Entry(
        "failed", at, run.job_name, days, run.run_id, text, cause, backfill=runs.is_backfill(run)
    )
    if days and runs.producer(instance, runs.EXPORTS, days[-1]) == run.run_id:
        entry.step = "models"
    elif days:
        entry.step, entry.resume_from, entry.wrong_data = (
            "export",
            "extract",
            runs.REPAIR in run.tags,
        )
    return entry


def notice_slow_runs(
    state: State, instance: dg.DagsterInstance, settings: Settings, now: datetime
) -> None:
    for record in runs.unfinished(instance):
        run = record.dagster_run
        if not record.start_time or f"slow:{run.run_id}" in state.seen:
            continue
        last = instance.get_records_for_run(run.run_id, limit=1, ascending=False).records[0]
        minutes, silent = ((now.timestamp() - t) / 60 for t in (record.start_time, last.timestamp))
        nightly = runs.NIGHTLY in run.tags or runs.days_of(run) == [settings.due_day(now)]
        where = (last.event_log_entry.step_key or "start").rpartition(".")[2]
        if nightly and minutes > settings.schedule.sla_minutes:
            text = (
                f"running for {minutes:.0f} min, past its SLA of {settings.schedule.sla_minutes:g}"
            )
        elif silent > settings.schedule.hung_minutes:
            text = f"silent for {silent:.0f} min"
        else:
            continue
        state.first_sight(f"slow:{run.run_id}", time.time() + LONG)
        entry = _about(instance, run, Cause.SLOW, f"the run is at {where}: {text}", now)
        explained = [i for i in state.open if i.cause != Cause.LATE and entry.step != "models"]
        if not _join(explained, entry.days, entry.step, now):
            add(state, entry, now)


def _join(incidents: list[Incident], days: list[date], step: str, now: datetime) -> Incident | None:
    """A symptom joins the incident that already explains its days."""
    for incident in incidents:
        if days and set(days) <= set(incident.days) and not incident.key.endswith(":models"):
            waiting = {trouble.day for trouble in incident.troubles if trouble.step == step}
            incident.troubles += [
                Trouble(step, day, now, resume_from="extract") for day in days if day not in waiting
            ]
            return incident
    return None


def notice_lateness(
    state: State, instance: dg.DagsterInstance, settings: Settings, now: datetime
) -> None:
    day = settings.due_day(now - settings.sla)
    due_at = at_time(day + ONE_DAY, settings.schedule.at, settings.zone)
    missing = day >= settings.start_date and not runs.has(instance, runs.FACTS, day)
    planned = pause.lateness_is_planned(instance, due_at)
    state.late_checks = state.late_checks + 1 if missing and not planned else 0
    over = missing and planned and not pause.held_until(instance, now)
    if over and state.first_sight(f"skipped:{day}", time.time() + LONG):
        run = wording.escape(wording.command(settings, f"run --date {day}"))
        text = f"The pause is over and skipped {day}. The next nightly run catches up, or: `{run}`"
        state.outbox.append(Message(f"[{settings.env}] {text}"))
    if state.late_checks < 2 or not state.first_sight(f"late:{day}", time.time() + LONG):
        return
    incident = _join(state.open, [day], "load", now)
    if not incident:
        text = f"{day} was due at {(due_at + settings.sla).astimezone(settings.zone):%H:%M %Z}. "
        text += _why_late(instance, settings, day, now)
        late = Entry(
            "failed", due_at + settings.sla, "load", [day], "", text, Cause.LATE, "extract"
        )
        incident = add(state, late, now)
    incident.late = True


def _why_late(instance: dg.DagsterInstance, settings: Settings, day: date, now: datetime) -> str:
    quiet = "This is not a quiet source: a day with no orders is published, as empty."
    for run in (record.dagster_run for record in runs.unfinished(instance)):
        if day in runs.days_of(run):
            return f"Its run {run.run_id[:8]} is still {run.status.value.lower()}. {quiet}"
    if off := pause.why_off(instance, settings, now):
        return f"The nightly schedule is {off}: {wording.command(settings, 'resume')}. {quiet}"
    return f"No run is working on it. {quiet}"


def decide_paging(
    state: State, instance: dg.DagsterInstance, settings: Settings, now: datetime
) -> None:
    """Only wrong published data, or trouble with the due day, is worth waking someone."""
    due = settings.due_day(now)
    overdue = settings.due_day(now - settings.sla) == due
    for incident in state.open:
        urgent = [t for t in incident.troubles if t.day and t.day >= due and t.step != "models"]
        if incident.cause == Cause.RATE_LIMIT or all(trouble.backfill for trouble in urgent):
            late = overdue and urgent and not runs.has(instance, runs.EXPORTS, due)
            urgent = [trouble for trouble in urgent if late and trouble.day == due]
        day = max((trouble.day for trouble in urgent if trouble.day), default=None)
        if not incident.paged_for and (incident.wrong_data or incident.late):
            incident.page(now, day or max(incident.days, default=due))
        elif day and day > (incident.paged_for or date.min):
            incident.page(now, day)
