"""What an alert says: what broke, which days, what readers saw, whom to call, what to do."""

import re

from orders_pipeline import days
from orders_pipeline.alerts.advice import (
    ADVICE,
    buttons,
    is_gated,
    launchpad,
    recovery,
    way_out,
    would_delete,
)
from orders_pipeline.alerts.incidents import Incident
from orders_pipeline.errors import Cause, scrub
from orders_pipeline.settings import Settings

ROLES = {"api_team": "the API team", "devops": "DevOps", "dba": "the DBA", "lead": "the lead"}


def private(text: str) -> str:
    """Error texts can quote data, and alerts leave the building."""
    return re.sub(r"[\w.+-]+@[\w-]+\.[\w.-]+", "[email]", scrub(text))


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
    if incident.cause == Cause.ROUTE:
        return f"What should go to {incident.key} waits. `orders status` shows every open incident."
    if incident.wrong_data:
        return "Readers see wrong data: these days differ from the source and are not yet mended."
    if not incident.days:
        return "The chain's own loads are not affected by this alone."
    if steps == {"models"}:
        return "Facts, report and exports are right; only the added models are stale."
    if _failed_steps(incident) and steps == {"reporting"}:
        return "Facts, report and exports are right; only the `reporting` views are not in place."
    if _failed_steps(incident) and steps <= {"report", "export"}:
        return "The facts are right; the exports are stale, and so is the report if it failed."
    if stale:
        return f"These days are missing, or as last published. Their changes to {stale} wait too."
    seen = "Readers saw no wrong data: these days are missing, or as they were last published."
    if incident.cause == Cause.GATE:
        return seen
    return f"{seen} Any earlier day may lack a refund or an edit that was made on them."


def headline(settings: Settings, incident: Incident) -> str:
    if incident.cause == Cause.HEALTH:
        return f"[pipeline-health] {incident.key}"
    if incident.cause == Cause.ROUTE:
        return f"[{settings.label}] {ADVICE[incident.cause].title}: {incident.key}"
    steps, listed = _failed_steps(incident), days.describe(incident.days)
    at = f" at {', '.join(steps)}" if steps else ""
    count = f" ({len(incident.days)} days)" if len(incident.days) > 1 else ""
    on = f": {listed[:300]}{count}" if listed else ""
    return (
        f"[{settings.label}] {ADVICE[incident.cause].title}{at}{on}" + " (demo)" * settings.is_demo
    )


def _runs(incident: Incident) -> dict[str, str]:
    """Of the day that paged, and of the first day, which the commands name."""
    last_run = {trouble.day: trouble.run_id for trouble in incident.troubles if trouble.run_id}
    is_one_run = len(set(last_run.values())) == 1 and last_run.keys() >= set(incident.days)
    if last_run and (is_one_run or not incident.days):
        return {"Run": [*last_run.values()][-1]}
    days = (incident.paged_for, *incident.days[:1])
    return {f"Run of {day}": last_run[day] for day in days if day and last_run.get(day)}


def links(settings: Settings, incident: Incident) -> dict[str, str]:
    run = {label: f"{settings.alerts.ui_url}/runs/{id_}" for label, id_ in _runs(incident).items()}
    runbook = {"Runbook": f"{settings.alerts.runbook_url}#{ADVICE[incident.cause].anchor}"}
    take = {"Acknowledge": launchpad(settings, "acknowledge", incident=incident.id, by="")}
    return run | runbook | take | buttons(settings, incident)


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
    if is_gated(incident):
        flag = ", and `delete: true`" * would_delete(incident)
        lines.append(
            f"{way_out(incident)}, with the job `{settings.dagster.name('override')}`{flag}."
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
    if incident.returned_at:
        lines.append("It had been resolved, and is back.")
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
        shown = [f"{label}: {url}" for label, url in listed.items() if label.startswith("Run")]
    return "\n".join([*_lines(settings, incident, slack=slack), "  ".join(shown)])


def markdown(settings: Settings, incident: Incident) -> str:
    """For the UI. Data stays inside a fence."""
    text = "\n".join(_lines(settings, incident, slack=False)).replace("`", "'")
    taken = f"\nAcknowledged by {incident.acknowledged_by}." if incident.acknowledged_by else ""
    close = {"Resolve": launchpad(settings, "resolve", incident=incident.id, reason="", by="")}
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
