"""Bring PagerDuty (Events API v2) in line with the incidents. A dedup key makes repeats safe."""

from collections.abc import Callable
from typing import Any

import httpx

from orders_pipeline.alerts import wording
from orders_pipeline.alerts.incidents import Incident, State
from orders_pipeline.settings import Settings
from orders_pipeline.settings.values import reveal

TIMEOUT = 8
MAYBE_TRIGGERED = "sending"


def _next_action(incident: Incident) -> str | None:
    if incident.resolved_at:
        return None if incident.pagerduty in ("", "resolve") else "resolve"
    if incident.paged_at and incident.pagerduty in ("", MAYBE_TRIGGERED):
        return "trigger"
    return "acknowledge" if incident.acknowledged_by and incident.pagerduty == "trigger" else None


def _event(settings: Settings, incident: Incident, action: str) -> dict[str, Any]:
    event = {
        "routing_key": reveal(settings.pagerduty.routing_key),
        "event_action": action,
        "dedup_key": f"orders-{settings.env}-{incident.id}",
    }
    if action != "trigger":
        return event
    payload = {
        "summary": wording.private(f"{wording.headline(settings, incident)}: {incident.evidence}")[
            :1024
        ],
        "source": f"orders-pipeline ({settings.env})",
        "severity": "critical",
        "class": incident.cause,
        "custom_details": {"page": wording.page(settings, incident, slack=False)},
    }
    links = wording.links(settings, incident).items()
    return event | {
        "payload": payload,
        "links": [{"href": u, "text": t} for t, u in links if "://" in u],
    }


def send(settings: Settings, state: State, save: Callable[[], None]) -> list[str]:
    errors = []
    for incident in state.incidents if settings.pagerduty.routing_key else ():
        if not (action := _next_action(incident)):
            continue
        if action == "trigger":
            incident.pagerduty = MAYBE_TRIGGERED
            save()
        try:
            event = _event(settings, incident, action)
            reply = httpx.post(settings.pagerduty.api_url, json=event, timeout=TIMEOUT)
        except httpx.HTTPError as error:
            return [f"PagerDuty: {type(error).__name__}"]
        if reply.status_code == 400:  # the same event would never be taken
            incident.pagerduty = "resolve"
            incident.pagerduty_refused = True
            errors.append(f"PagerDuty refused incident {incident.id}: {reply.text[:200]}")
        elif reply.is_success:
            incident.pagerduty = action
        else:
            return [f"PagerDuty: HTTP {reply.status_code}"]
        save()
    return errors
