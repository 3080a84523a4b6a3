"""Send the outbox to Slack: each incident in its own thread, each message once."""

import time
from collections.abc import Callable
from typing import Any

from orders_pipeline.alerts.incidents import Incident, Message, State
from orders_pipeline.settings import Settings
from orders_pipeline.settings.values import reveal

TIMEOUT = 8
SECONDS_PER_PASS = 25  # a sensor has 60


def client(settings: Settings) -> Any:
    from dagster_slack import SlackResource

    slack = SlackResource(token=reveal(settings.slack.token)).get_client()
    slack.base_url, slack.timeout = f"{settings.slack.api_url}/", TIMEOUT
    slack.retry_handlers = []  # its own retry after a dropped connection could post twice
    return slack


def send(settings: Settings, state: State, save: Callable[[], None]) -> list[str]:
    """Returns what went wrong. Whatever was not taken stays in the outbox."""
    channels = {m.id: settings.slack.channel(m.channel, settings.env) for m in state.outbox}
    state.outbox = [message for message in state.outbox if channels[message.id]]
    if not state.outbox or time.time() < state.slack_not_before:
        return ["Slack: waiting out its rate limit"] if state.outbox else []
    from slack_sdk.errors import SlackApiError

    slack, errors = client(settings), dict[str, str]()
    incidents = {incident.id: incident for incident in state.incidents}
    stop_at = time.monotonic() + SECONDS_PER_PASS
    for message in sorted(state.outbox, key=lambda message: not message.incident_id):
        channel = channels[message.id]
        if channel in errors or time.monotonic() > stop_at:  # a thread keeps its order
            continue
        in_doubt = message.maybe_sent_at
        try:
            _post(slack, state, channel, message, incidents.get(message.incident_id), save)
            state.outbox.remove(message)
        except SlackApiError as error:
            reply = error.response
            data = getattr(reply, "data", None)
            code = data.get("error") if isinstance(data, dict) else None
            errors[channel] = code or f"HTTP {getattr(reply, 'status_code', 'error')}"
            if code != "fatal_error" and getattr(reply, "status_code", 0) not in (502, 504):
                message.maybe_sent_at = in_doubt  # this attempt, at least, was refused
            if getattr(reply, "status_code", None) == 429:
                wait = {k.lower(): v for k, v in reply.headers.items()}.get("retry-after", 1)
                state.slack_not_before, stop_at = time.time() + min(float(wait), 600), 0
        except Exception as error:
            errors[channel], stop_at = f"{type(error).__name__}: {error}", 0
        save()
    return [f"Slack ({channel}): {error}" for channel, error in errors.items()]


def _post(
    slack: Any,
    state: State,
    channel: str,
    message: Message,
    incident: Incident | None,
    save: Callable[[], None],
) -> None:
    thread = (incident.thread if incident else "") or None
    channel_id = state.slack_channel_ids.get(channel, channel)
    ts = _already_posted(slack, channel_id, thread, message) if message.maybe_sent_at else None
    if not ts:
        message.maybe_sent_at = message.maybe_sent_at or time.time()
        save()
        reply = slack.chat_postMessage(
            channel=channel,
            text=message.text,
            thread_ts=thread,
            parse="none",
            unfurl_links=False,
            unfurl_media=False,
            metadata={"event_type": "orders_alert", "event_payload": {"id": message.id}},
        )
        ts, state.slack_channel_ids[channel] = reply["ts"], reply.get("channel") or channel
    if incident and not thread:
        incident.thread = str(ts)


def _already_posted(slack: Any, channel: str, thread: str | None, message: Message) -> str | None:
    """After a lost reply. If the token may not read the channel, twice is better than never."""
    from slack_sdk.errors import SlackApiError

    where = {"channel": channel, "oldest": f"{message.maybe_sent_at - 60:.0f}"}
    try:
        if thread:
            reply = slack.conversations_replies(ts=thread, include_all_metadata=True, **where)
        else:
            reply = slack.conversations_history(include_all_metadata=True, **where)
    except SlackApiError as error:
        if getattr(error.response, "status_code", 500) in (429, 500, 502, 503, 504):
            raise  # ask again on the next pass
        return None
    for posted in reply.get("messages", []):
        if posted.get("metadata", {}).get("event_payload", {}).get("id") == message.id:
            return str(posted["ts"])
    return None
