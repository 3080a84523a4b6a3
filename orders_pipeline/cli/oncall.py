"""Commands for whoever is paged."""

import re
from datetime import datetime, timedelta
from typing import TYPE_CHECKING, Any

import click

from orders_pipeline.cli import shared
from orders_pipeline.cli.shared import command, instance_of, say, show
from orders_pipeline.days import utc_now
from orders_pipeline.errors import UsageError, scrub

if TYPE_CHECKING:
    from orders_pipeline.settings import Settings

STOP_SECONDS = 60


@command()
@shared.as_json
def notify(settings: "Settings", as_json: bool) -> int:
    """Do one pass of the alerts sensor."""
    from orders_pipeline.alerts import wording
    from orders_pipeline.alerts.notify import notify as one_pass

    state = one_pass(instance_of(settings), settings, utc_now())
    pages = {incident.id: wording.page(settings, incident, slack=False) for incident in state.open}
    if as_json:
        listed = [
            {
                "id": i.id,
                "cause": i.cause,
                "days": i.days,
                "paged": bool(i.paged_at),
                "page": pages[i.id],
            }
            for i in state.open
        ]
        shared.print_json({"incidents": listed, "delivery_errors": state.errors})
    else:
        show("\n\n".join(pages.values()) or "No open incident.")
    for error in state.errors:
        say(f"Not delivered yet: {error}")
    return int(bool(state.errors))


@command()
@click.argument("incident", required=False)
@click.option("--by", default=shared.who, help="Who takes it. Default: your user name.")
def ack(settings: "Settings", incident: str | None, by: str) -> None:
    """Take an incident, or all open ones, and stop the escalation."""
    from orders_pipeline.alerts.notify import close_or_acknowledge

    for taken in close_or_acknowledge(
        instance_of(settings), settings, utc_now(), incident, by, None
    ):
        show(f"Acknowledged {taken.id} ({taken.key}).")


@command()
@click.argument("incident", required=False)
@click.option("--reason", required=True, help="Why it needs no recovery.")
@click.option("--by", default=shared.who, help="Who decides. Default: your user name.")
def resolve(settings: "Settings", incident: str | None, reason: str, by: str) -> None:
    """Close an incident by hand."""
    from orders_pipeline.alerts.notify import close_or_acknowledge

    if not reason.strip():
        raise UsageError("--reason must say why")
    for closed in close_or_acknowledge(
        instance_of(settings), settings, utc_now(), incident, by, reason
    ):
        show(f"Resolved {closed.id} ({closed.key}).")


@command()
@click.option("--date", "day", help="The newest run of this day. Default: the newest run.")
@click.option("--run", "run_id", help="This run; the start of its id is enough.")
@click.option("--step", help="Only this step.")
@shared.as_json
def logs(
    settings: "Settings", day: str | None, run_id: str | None, step: str | None, as_json: bool
) -> int:
    """Show a run's log, with each step's duration."""
    from orders_pipeline.alerts import runs

    instance = instance_of(settings)
    if run_id:
        full = next((known for known in instance.get_run_ids() if known.startswith(run_id)), "")
        run = instance.get_run_by_id(full)
    else:
        run = runs.newest_for(instance, shared.parse_day(settings, day) if day else None)
    if not run:
        say("There is no such run.")
        return 1
    lines: list[dict[str, Any]] = []
    for entry in instance.all_logs(run.run_id):
        event, name = entry.dagster_event, (entry.step_key or "").rpartition(".")[2]
        told = not event or event.is_step_up_for_retry or event.is_failure
        if told and step in (None, name):
            error = getattr(event and event.event_specific_data, "error", None)
            message = scrub(error.message.strip() if error else entry.message)
            at = datetime.fromtimestamp(entry.timestamp, settings.zone)
            lines.append({"at": at, "step": name, "message": message})
    if as_json:
        shared.print_json(
            {"run_id": run.run_id, "status": run.status.value.lower(), "lines": lines}
        )
    else:
        show(f"Run {run.run_id}: {run.status.value.lower()}")
        for line in lines:
            show(f"{line['at']:%H:%M:%S}  {line['step']:<9}  {line['message']}")
    return 0


def _parse_until(settings: "Settings", text: str) -> datetime:
    try:
        if later := re.fullmatch(r"(\d{1,4})([mhd])", text):
            unit = {"m": "minutes", "h": "hours", "d": "days"}[later[2]]
            return utc_now() + timedelta(**{unit: int(later[1])})
        until = datetime.fromisoformat(text)
    except ValueError:
        raise UsageError(
            f"--until {text!r}: write a time such as 2027-01-31T09:00, or 6h or 2d"
        ) from None
    until = until if until.tzinfo else until.replace(tzinfo=settings.zone)
    if until <= utc_now():
        raise UsageError(f"--until {text} is in the past")
    return until


@command()
@click.option("--until", help="Resume by itself then, and page no one for lateness meanwhile.")
def pause(settings: "Settings", until: str | None) -> None:
    """Pause the nightly and reconcile schedules."""
    from orders_pipeline.alerts import pause as schedules

    instance = instance_of(settings)
    schedules.pause(instance, _parse_until(settings, until) if until else None)
    show(f"The nightly schedule is {schedules.why_off(instance, settings, utc_now())}.")
    if not until:
        show("A day that falls due will page; `orders resume` ends the pause.")


@command()
def resume(settings: "Settings") -> None:
    """Switch the schedules back on. The next nightly run catches up."""
    from orders_pipeline.alerts import pause as schedules

    instance = instance_of(settings)
    schedules.resume(instance, utc_now())
    off = schedules.why_off(instance, settings, utc_now())
    show(
        f"The nightly schedule is {off}; switch it on in the UI."
        if off
        else "The nightly schedule is on."
    )


@command()
def stop(settings: "Settings") -> int:
    """Emergency stop: pause, cancel every backfill and run, and tell Slack."""
    from orders_pipeline.alerts import pause as schedules
    from orders_pipeline.alerts import runs
    from orders_pipeline.alerts.notify import tell
    from orders_pipeline.dagster_internals import cancel_backfills

    instance = instance_of(settings)
    schedules.pause(instance, None)
    backfills = cancel_backfills(instance)
    cancelled, left = runs.cancel_all(instance, settings, STOP_SECONDS)
    outcome = (
        f"Still not stopped: {', '.join(left)}; terminate them in the UI."
        if left
        else "None is left."
    )
    text = (
        f"Emergency stop by {shared.who()}: schedules paused, {backfills} backfill(s) and "
        f"{cancelled} run(s) cancelled. {outcome} `orders resume` starts the schedules again."
    )
    show(text)
    for error in tell(instance, settings, utc_now(), text):
        say(f"Not delivered yet: {error}")
    return int(bool(left))


@click.command()
@click.argument(
    "failure", type=click.Choice(["F1", "F2", "F3", "F4", "F5", "F6"], case_sensitive=False)
)
def drill(failure: str) -> None:
    """A game day: cause a failure in a throwaway demo, and show its page."""
    from orders_pipeline.demo.drill import stage_drill

    say(f"demo: causing {failure} in a throwaway home; your own settings and data are not used")
    show(stage_drill(failure))
