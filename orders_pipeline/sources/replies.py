"""Read JSON replies without losing a digit, and find values in them by path."""

import json
from collections.abc import Callable
from decimal import Decimal
from typing import Any

from orders_pipeline.errors import Cause, Problem

MOST_VALUES = 5_000_000
ABSENT: Any = type("Absent", (), {})()


def decode(body: bytes) -> Any:
    """Numbers stay text. Lenient, so that one broken character cannot cost a whole page."""
    if body.count(b",") + body.count(b"{") > MOST_VALUES:  # tiny values take 50 times their size
        raise Problem(
            Cause.SOURCE, f"a reply holds over {MOST_VALUES:,} values; ask for smaller pages"
        )
    try:
        text = body.decode("utf-8-sig", errors="replace")
        return json.loads(text, parse_int=str, parse_float=_plain, parse_constant=str, strict=False)
    except RecursionError:
        raise Problem(Cause.SOURCE, "a reply is nested hundreds of levels deep") from None


def _plain(number: str) -> str:
    _, _, exponent = number.lower().partition("e")
    return format(Decimal(number), "f") if 0 < len(exponent) <= 3 else number


def reader(path: str) -> Callable[[Any], Any]:
    """`a.b.0.c` reads one value and `a[].c` a list of them. Below a null, all is null."""
    head, each, tail = path.partition("[]")
    keys = [key for key in head.split(".") if key]

    def read(value: Any) -> Any:
        for key in keys:
            if type(value) is dict:
                value = value.get(key, ABSENT)
            elif type(value) is list and key.isdecimal():
                value = value[int(key)] if int(key) < len(value) else None
            else:
                return None if value is None else ABSENT
        return value

    if not each:
        return read
    read_item = reader(tail)

    def read_each(value: Any) -> Any:
        items = read(value)
        if type(items) is not list:
            return None if items is None else ABSENT
        found = [read_item(item) for item in items]
        flat = [v for one in found for v in (one if type(one) is list else [one])]
        present = [v for v in flat if v is not ABSENT]
        return present if present or not flat else ABSENT

    return read_each


def records_at(document: Any, path: str) -> list[Any]:
    records = reader(path)(document)
    if not isinstance(records, list):
        keys = ", ".join(list(document)[:12]) if isinstance(document, dict) else "none"
        raise Problem(
            Cause.SOURCE,
            f"the reply has no list at {path or 'its top'} (its keys: {keys[:200]}); "
            "check source.records",
        )
    return records
