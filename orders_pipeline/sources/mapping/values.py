"""Single times and amounts, as shops write them. What cannot be read stays as it is."""

import re
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from functools import cache
from zoneinfo import ZoneInfo

from orders_pipeline.schema import NUMBER

EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
is_number = re.compile(NUMBER, re.ASCII).fullmatch


def parse_time(text: str, form: str | None = None, zone: ZoneInfo | None = None) -> datetime | None:
    try:
        if form in ("epoch", "epoch_ms"):
            microseconds = Decimal(text).scaleb(6 if form == "epoch" else 3)
            return EPOCH + timedelta(microseconds=float(microseconds))
        if form == "rfc2822":
            moment: datetime = parsedate_to_datetime(text)
        else:
            moment = datetime.strptime(text, form) if form else datetime.fromisoformat(text)
    except (ValueError, TypeError, ArithmeticError):
        return None
    if moment.tzinfo:
        return moment
    return moment.replace(tzinfo=zone) if zone else None


def plain_time(text: str, form: str | None, zone: ZoneInfo | None) -> str:
    moment = parse_time(text, form, zone)
    return moment.isoformat() if moment else text


@cache
def _written_with(thousands: str | None, decimal: str) -> re.Pattern[str]:
    between = "[ \xa0\u202f]" if thousands == " " else re.escape(thousands or "")
    grouped = rf"|[1-9]\d{{0,2}}(?:{between}\d{{2,3}})*{between}\d{{3}}" if thousands else ""
    return re.compile(rf"\s*([+-]?)(\d+{grouped})(?:{re.escape(decimal)}(\d+))?\s*", re.ASCII)


def without_separators(text: str, thousands: str | None, decimal: str) -> str:
    """Groups must be whole, or `1,25` would be read as 125."""
    if not (found := _written_with(thousands, decimal).fullmatch(text)):
        return f"{text} (not with these separators)" if text else text
    sign, whole, fraction = found.groups("0")
    return f"{sign}{''.join(filter(str.isdigit, whole))}.{fraction}"


def total_of(texts: list[str]) -> str:
    for text in texts:
        if not is_number(text):
            return text
    return f"{sum(map(Decimal, texts), Decimal(0)):f}"


def negated(text: str) -> str:
    text = text.strip()
    return text[1:] if text.startswith("-") else "-" + text.removeprefix("+")
