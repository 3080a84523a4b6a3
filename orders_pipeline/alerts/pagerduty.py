"""Bring PagerDuty (Events API v2) in line with the incidents. A dedup key makes repeats safe."""

from collections.abc import Callable
from datetime import date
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
    if incident.paged_at and not incident.follows and incident.pagerduty in ("", MAYBE_TRIGGERED):
        return "trigger"
    return "acknowledge" if incident.acknowledged_by and incident.pagerduty == "trigger" else None


def _event(settings: Settings, incident: Incident, action: str, day: date | None) -> dict[str, Any]:
    event = {
        "routing_key": reveal(settings.pagerduty.routing_key),
        "event_action": action,
        "dedup_key": f"orders-{settings.env}-{incident.id}-{day}",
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

    def post(incident: Incident, action: str, day: date | None) -> bool:
        event = _event(settings, incident, action, day)
        reply = httpx.post(settings.pagerduty.api_url, json=event, timeout=TIMEOUT)
        if reply.status_code == 400:  # the same event would never be taken
            errors.append(f"PagerDuty refused incident {incident.id}: {reply.text[:200]}")
            return False
        return bool(reply.raise_for_status())

    try:
        for incident in state.incidents if settings.pagerduty.routing_key else ():
            if action := _next_action(incident):
                if action == "trigger":
                    incident.pagerduty = MAYBE_TRIGGERED
                    save()
                incident.pagerduty_refused = not post(incident, action, incident.paged_for)
                incident.pagerduty = "resolve" if incident.pagerduty_refused else action
                save()
            while incident.earlier_pages:
                post(incident, "resolve", incident.earlier_pages[-1])
                incident.earlier_pages.pop()
    except httpx.HTTPStatusError as error:
        errors.append(f"PagerDuty: HTTP {error.response.status_code}")
    except httpx.HTTPError as error:
        errors.append(f"PagerDuty: {type(error).__name__}")
    return errors
