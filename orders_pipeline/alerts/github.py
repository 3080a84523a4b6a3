"""Open one draft issue per health incident. Nothing is ever assigned, edited or closed."""

import hashlib
import time
from collections.abc import Callable

import httpx

from orders_pipeline.alerts import wording
from orders_pipeline.alerts.incidents import Incident, State
from orders_pipeline.errors import Cause
from orders_pipeline.settings import Settings
from orders_pipeline.settings.values import reveal

ISSUES_PER_PASS = 10  # GitHub allows 80 new items a minute
MOST_PAGES = 50


def _marker(settings: Settings, incident: Incident) -> str:
    digest = hashlib.sha256(f"{settings.env} {incident.key}".encode()).hexdigest()[:16]
    return f"<!-- pipeline-health {digest} -->"


def send(settings: Settings, state: State, save: Callable[[], None]) -> list[str]:
    owed = [i for i in state.open if i.cause == Cause.HEALTH and not i.github_done]
    if not (settings.github.repo and owed):
        return []
    if time.time() < state.github_not_before:
        return ["GitHub: waiting to try again"]
    url = f"{settings.github.api_url}/repos/{settings.github.repo}/issues"
    headers = {
        "Authorization": f"Bearer {reveal(settings.github.token)}",
        "Accept": "application/vnd.github+json",
    }
    try:
        with httpx.Client(headers=headers, timeout=8) as github:
            # Creating is not idempotent and search lags, so the list itself is read.
            bodies = ""
            for page in range(1, MOST_PAGES + 1):
                reply = github.get(url, params={"per_page": 100, "page": page}).raise_for_status()
                bodies += "".join(
                    i.get("body") or "" for i in reply.json() if "pull_request" not in i
                )
                if "next" not in reply.links:
                    break
            for incident in owed[:ISSUES_PER_PASS]:
                if (marker := _marker(settings, incident)) not in bodies:
                    issue = {
                        "title": wording.headline(settings, incident)[:256],
                        "body": f"{wording.draft(settings, incident)}\n{marker}",
                        "labels": ["draft", "pipeline-health"],
                    }
                    github.post(url, json=issue).raise_for_status()
                incident.github_done = True
                save()
    except httpx.HTTPStatusError as error:
        headers = dict(error.response.headers)
        spent = headers.get("x-ratelimit-remaining") == "0"
        reset = float(headers.get("x-ratelimit-reset", 0)) - time.time() if spent else 0
        if error.response.is_client_error:
            wait = float(headers.get("retry-after", max(reset, 60)))
            state.github_not_before = time.time() + wait
        return [f"GitHub: HTTP {error.response.status_code}"]
    except (httpx.HTTPError, ValueError) as error:
        return [f"GitHub: {type(error).__name__}"]
    return []
