"""The days of the last year, by month, each with its state."""

from collections.abc import Mapping
from dataclasses import dataclass
from datetime import date, timedelta
from itertools import groupby

from orders_pipeline.days import span
from orders_pipeline.operations.status import Day

STATES = {
    "verified": "passed every blocking check",
    "incomplete": "some orders wait in quarantine",
    "blocked": "stopped by a check, or damaged",
    "missing": "not loaded",
}
SHOWN, SHOWN_PAST_THE_LAST = timedelta(days=365), timedelta(days=31)


@dataclass(frozen=True)
class Month:
    first: date
    days: list[tuple[date, str]]  # one outside the calendar's span has no state


def months(days: Mapping[date, Day], due: date) -> list[Month]:
    if not days:
        return []
    last = min(max(due, *days), max(days) + SHOWN_PAST_THE_LAST)
    first = max(min(days), max(days) - SHOWN)
    states = [
        (day, _state(days.get(day)) if day >= first else "")
        for day in span(first.replace(day=1), last)
    ]
    by_month = groupby(states, lambda entry: entry[0].replace(day=1))
    return [Month(month, list(entries)) for month, entries in by_month]


def _state(day: Day | None) -> str:
    if not day:
        return "missing"
    if day.state != "published":
        return "blocked"
    return "incomplete" if day.note else "verified"
