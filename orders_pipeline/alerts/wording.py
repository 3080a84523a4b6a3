"""What an alert says: what broke, which days, what readers saw, whom to call, what to type."""

import re
from collections.abc import Iterable
from dataclasses import dataclass
from datetime import date
from urllib.parse import quote

import yaml

from orders_pipeline import days
from orders_pipeline.alerts.incidents import Incident
from orders_pipeline.errors import Cause, scrub
from orders_pipeline.settings import Settings
from orders_pipeline.step_names import STEPS


@dataclass(frozen=True)
class Advice:
    title: str
    contact: str
    first: str

    @property
    def anchor(self) -> str:
        return re.sub(r"[^a-z0-9 -]", "", self.title.lower()).replace(" ", "-")


ADVICE = {
    Cause.AUTH: Advice("F1 Source authentication", "api_team", "Renew the source's credentials"),
    Cause.RATE_LIMIT: Advice("F2 Rate limit", "api_team", "Wait for the source's quota to return"),
    Cause.DBT: Advice("F3 dbt error or schema drift", "lead", "Mend the model, or map the field"),
    Cause.GATE: Advice("F4 Quality gate", "api_team", "Have the orders corrected in the shop"),
    Cause.WAREHOUSE: Advice("F5 Warehouse load", "dba", "Bring the warehouse back"),
    Cause.SLOW: Advice("F6 Slow or hung run", "devops", "Once the cause is gone"),
    Cause.SOURCE: Advice("Source down", "api_team", "Wait for the source to answer properly"),
    Cause.LAKE: Advice("Lake unwritable", "devops", "Restore space or access"),
    Cause.LAKE_FILE: Advice("A lake file is lost", "devops", "Check that the source is up"),
    Cause.DAMAGE: Advice("Damaged warehouse", "dba", "Once that has finished"),
    Cause.OWNER: Advice("Another shop or lake", "lead", "Otherwise set the settings back"),
    Cause.QUARANTINE: Advice("Orders in quarantine", "api_team", "Have them corrected in the shop"),
    Cause.KILLED: Advice("Worker killed", "devops", "Check the worker's memory"),
    Cause.LATE: Advice("Day not published", "devops", "Mend what that finds"),
    Cause.HEALTH: Advice("Warehouse health", "dba", "Look at the table"),
    Cause.UNKNOWN: Advice("Unknown failure", "lead", "Mend what the log shows"),
}
MENDS = {
    Cause.DAMAGE: [("Rebuild it from the lake", "restore")],
    Cause.OWNER: [("If the same shop or lake has moved", "rebind --reason 'WHY'")],
}
ROLES = {"api_team": "the API team", "devops": "DevOps", "dba": "the DBA", "lead": "the lead"}
MOST_COMMANDS = 5


def private(text: str) -> str:
    """Error texts can quote data, and alerts leave the building."""
    return re.sub(r"[\w.+-]+@[\w-]+\.[\w.-]+", "[email]", scrub(text))


def command(settings: Settings, words: str) -> str:
    return f"{settings.alerts.command_prefix} orders {words} --env {settings.env}".strip()


def rerun_commands(settings: Settings, dates: Iterable[date], step: str) -> list[str]:
    groups = days.stretches(dates)
    if len(groups) > MOST_COMMANDS:
        # The days between may have nothing to resume from.
        groups, step = [days.span(groups[0][0], groups[-1][-1])], STEPS[0]
    resume = "" if step == STEPS[0] else f" --from-step {step}"
    return [
        command(settings, f"run --date {group[0]}{resume}")
        if len(group) == 1
        else command(settings, f"backfill --from {group[0]} --to {group[-1]}{resume}")
        for group in groups
    ]


def _resume_from(incident: Incident) -> str:
    return min((t.resume_from or t.step for t in incident.troubles if t.day), key=STEPS.index)


def _is_gated(incident: Incident) -> bool:
    return (
        incident.cause == Cause.GATE and bool(incident.days) and _resume_from(incident) == "extract"
    )


def recovery(settings: Settings, incident: Incident) -> list[tuple[str, list[str]]]:
    """Things to do, each with its commands."""
    if incident.cause == Cause.HEALTH:
        return [("Look again", [command(settings, "sweep")])]
    advice, dates = ADVICE[incident.cause], incident.days
    if incident.cause == Cause.QUARANTINE:
        day = incident.stale_days[0]
        return [
            ("See them", [command(settings, f"failures --date {day}")]),
            (
                f"{advice.first}; the next night takes that in. Or accept that they stay out",
                [_override(settings, day)],
            ),
        ]
    mend = [(action, [command(settings, words)]) for action, words in MENDS.get(incident.cause, ())]
    if not dates:
        action = f"{advice.first}. It resolves when the job next succeeds; to check now"
        return mend or [(action, [command(settings, "doctor")])]
    step = _resume_from(incident)
    rerun = rerun_commands(settings, dates, step)
    if (
        incident.wrong_data and not mend
    ):  # only a repair takes a version whose updated_at went backwards
        rerun = [
            command(settings, f"reconcile --from {dates[0]} --to {dates[-1]} --deep --repair"),
            *rerun,
        ]
    gated = _is_gated(incident)
    first = {
        Cause.GATE: ("See the failing orders", [f"failures --date {dates[0]}"] * gated),
        Cause.SLOW: ("If it is stuck, not just slow", ["stop", "resume"]),
        Cause.LATE: ("Check the daemon and the rest", ["doctor"]),
        Cause.UNKNOWN: ("Read the log", [f"logs --date {dates[0]}"]),
    }
    action, words = first.get(incident.cause, ("", []))
    actions = [(action, [command(settings, text) for text in words])] if words else mend
    actions.append(
        (f"{advice.first}, {'run' if incident.cause == Cause.SLOW else 'then run'}", rerun)
    )
    if gated:
        override = _override(settings, dates[0]) + " --delete" * _would_delete(incident)
        actions.append((_way_out(incident), [override]))
    return actions


def _override(settings: Settings, day: date) -> str:
    return command(settings, f"override --date {day} --reason 'WHY'")


def _would_delete(incident: Incident) -> bool:
    return "deletions: the source no longer lists" in incident.evidence


def _way_out(incident: Incident) -> str:
    if _would_delete(incident):
        return "Only if the shop really deleted them, delete them from the facts and the exports"
    return "Or set them aside and publish the rest"


def _failed_steps(incident: Incident) -> list[str]:
    if incident.cause in (Cause.LATE, Cause.SLOW, Cause.KILLED):
        return []
    return list(dict.fromkeys(trouble.step for trouble in incident.troubles if trouble.run_id))


def impact(incident: Incident) -> str:
    steps = {trouble.step for trouble in incident.troubles}
    stale = days.describe(incident.stale_days)[:300]
    if incident.cause == Cause.DAMAGE:
        return "Readers may see wrong data until it is restored. No run builds on it meanwhile."
    if incident.cause == Cause.QUARANTINE:
        return f"The facts, the report and the exports of {stale} lack these orders."
    if incident.wrong_data:
        return "Readers see wrong data: these days differ from the source and are not yet mended."
    if not incident.days:
        return "The chain's own loads are not affected by this alone."
    if steps == {"models"}:
        return "Facts, report and exports are right; only the added models are stale."
    if _failed_steps(incident) and steps <= {"report", "export"}:
        return "The facts are right; the exports are stale, and so is the report if it failed."
    if stale:
        return f"These days are missing, or as last published. Out of date until then: {stale}."
    seen = "Readers saw no wrong data: these days are missing, or as they were last published."
    if incident.cause == Cause.GATE:
        return seen
    return f"{seen} Any earlier day may lack a refund or an edit that was made on them."


def headline(settings: Settings, incident: Incident) -> str:
    if incident.cause == Cause.HEALTH:
        return f"[pipeline-health] {incident.key}"
    steps, listed = _failed_steps(incident), days.describe(incident.days)
    at = f" at {', '.join(steps)}" if steps else ""
    count = f" ({len(incident.days)} days)" if len(incident.days) > 1 else ""
    on = f": {listed[:300]}{count}" if listed else ""
    return f"[{settings.env}] {ADVICE[incident.cause].title}{at}{on}" + " (demo)" * settings.is_demo


def links(settings: Settings, incident: Incident) -> dict[str, str]:
    run_id = next((t.run_id for t in reversed(incident.troubles) if t.run_id), None)
    run = {"Run": f"{settings.alerts.ui_url}/runs/{run_id}"} if run_id else {}
    runbook = {"Runbook": f"{settings.alerts.runbook_url}#{ADVICE[incident.cause].anchor}"}
    take = {"Acknowledge": _launchpad(settings, "acknowledge", incident=incident.id, by="")}
    return run | runbook | take | buttons(settings, incident)


def _launchpad(settings: Settings, job: str, **config: str) -> str:
    """The page of one of on-call's jobs, filled in."""
    names, text = settings.dagster, yaml.safe_dump({"ops": {job: {"config": config}}})
    page = f"locations/{quote(names.location)}/jobs/{names.name(job)}/playground/setup"
    return f"{settings.alerts.ui_url}/{page}?config={quote(text)}"


def buttons(settings: Settings, incident: Incident) -> dict[str, str]:
    if incident.cause == Cause.DAMAGE:
        return {"Restore": _launchpad(settings, "restore")}
    if incident.cause == Cause.QUARANTINE:
        return {
            "Override": _launchpad(
                settings, "override", date=str(incident.stale_days[0]), reason="", by=""
            )
        }
    if not (dates := incident.days) or incident.key.endswith(":models"):
        return {}
    found = {"Refetch": _launchpad(settings, "refetch", date=str(dates[0]), to=str(dates[-1]))}
    if _is_gated(incident):
        found["Override"] = _launchpad(settings, "override", date=str(dates[0]), reason="", by="")
    return found


def next_steps(settings: Settings, incident: Incident) -> str:
    """For a failed run's own page."""
    lines = [headline(settings, incident), incident.evidence]
    if incident.stale_days:
        lines.append(impact(incident))
    first = (
        f"Launch the job `{settings.dagster.name('restore')}`"
        if incident.cause == Cause.DAMAGE
        else ADVICE[incident.cause].first
    )
    lines.append(f"{first}, then press Re-execute → From failure.")
    if _is_gated(incident):
        flag = ", and `delete: true`" * _would_delete(incident)
        lines.append(
            f"{_way_out(incident)}, with the job `{settings.dagster.name('override')}`{flag}."
        )
    commands = (text for _, texts in recovery(settings, incident) for text in texts)
    return "\n".join([*lines, "In a terminal:", *(f"    {text}" for text in commands)])


def escape(text: str) -> str:
    return text.replace("&", "&amp;").replace("<", "&lt;").replace(">", "&gt;")


def inert(text: str) -> str:
    """Text from data, safe for Slack: it mentions no one, links nowhere and ends no code block."""
    text = private(text).replace("```", "'''")
    return escape(re.sub(r"(@|:(?=//)|\bwww(?=\.))", "\\1\u200b", text))


def mention(contact: str) -> str:
    if re.fullmatch(r"[UW][A-Z0-9]{2,}", contact):
        return f"<@{contact}>"
    return f"<!subteam^{contact}>" if re.fullmatch(r"S[A-Z0-9]{2,}", contact) else escape(contact)


def whom_to_call(settings: Settings, incident: Incident) -> str:
    role = ADVICE[incident.cause].contact
    contact = getattr(settings.contacts, role)
    return ROLES[role] + (f" ({contact})" if contact else "")


def _lines(settings: Settings, incident: Incident, *, slack: bool) -> list[str]:
    def block(text: str) -> str:
        return f"```{text}```" if slack else "\n".join(f"    {line}" for line in text.splitlines())

    data, ours = (inert, escape) if slack else (private, str)
    title = data(headline(settings, incident))
    lines = [f"*{title}*" if slack else title, block(data(incident.evidence[:1500]))]
    if incident.cause == Cause.HEALTH:
        lines.append(f"Environment: {settings.env}. Likely cause: {data(incident.likely_cause)}")
    else:
        lines.append(impact(incident) + " The deadline has passed." * incident.late)
    for action, commands in recovery(settings, incident):
        lines += [f"{action}:", block(ours("\n".join(commands)))]
    return [
        *lines,
        ours(f"If stuck, call {whom_to_call(settings, incident)}. Incident {incident.id}."),
    ]


def page(settings: Settings, incident: Incident, *, slack: bool) -> str:
    """The whole alert, in Slack's markup or as plain text. A terminal has no use for buttons."""
    listed = links(settings, incident)
    if slack:
        shown = [
            f"<{escape(u)}|{label}>" if "://" in u else f"{label}: {u}"
            for label, u in listed.items()
        ]
    else:
        shown = [f"{label}: {listed[label]}" for label in ("Run", "Runbook") if label in listed]
    return "\n".join([*_lines(settings, incident, slack=slack), "  ".join(shown)])


def markdown(settings: Settings, incident: Incident) -> str:
    """For the UI. Data stays inside a fence."""
    text = "\n".join(_lines(settings, incident, slack=False)).replace("`", "'")
    taken = f"\nAcknowledged by {incident.acknowledged_by}." if incident.acknowledged_by else ""
    close = {"Resolve": _launchpad(settings, "resolve", incident=incident.id, reason="", by="")}
    listed = (links(settings, incident) | close).items()
    pressable = " · ".join(f"[{label}]({url})" for label, url in listed if "://" in url)
    return f"```text\n{text}{taken.replace('`', chr(39))}\n```\n\n{pressable}"


def draft(settings: Settings, incident: Incident) -> str:
    """Markdown. Data stays inside a fence, where GitHub neither mentions nor links."""
    facts = private(
        f"{incident.key}\n\n{incident.evidence[:10_000]}\n\nLikely cause: {incident.likely_cause}"
    )
    return (
        f"Draft, from the health sweep in `{settings.env}` "
        f"at {incident.opened_at:%Y-%m-%d %H:%M} UTC.\n\n"
        f"```text\n{facts.replace('`', chr(39))}\n```\n\n"
        "If a new schema or level is intended: `orders sweep --accept TABLE`. "
        "If the table is not meant to be watched so: `sweep.tables` or `sweep.exclude`.\n"
    )
