"""Read JSON replies without losing a digit, and find values in them by path."""

import json
from collections.abc import Iterable
from contextlib import suppress
from types import GenericAlias
from typing import Any, TypedDict

import msgspec

from orders_pipeline.errors import Cause, Problem

MOST_VALUES = 5_000_000
Decoder = msgspec.json.Decoder[Any]


class Absent:
    """Stands for a key that is not there, which is not the same as a null."""


class Fraction(str):
    """A JSON number that is not an integer, as it was written."""


ABSENT: Any = Absent()
_EVERYTHING = msgspec.json.Decoder(float_hook=Fraction)


def decode(body: bytes, decoder: Decoder = _EVERYTHING) -> Any:
    """One broken character or NaN must cost only its own record, not the whole page."""
    # Tiny values take 50 times their size.
    if len(body) > MOST_VALUES and body.count(b",") + body.count(b"{") > MOST_VALUES:
        raise Problem(
            Cause.SETUP, f"a reply holds over {MOST_VALUES:,} values; ask for smaller pages"
        )
    try:
        with suppress(msgspec.DecodeError, UnicodeError):
            return decoder.decode(body)
        text = body.decode("utf-8-sig", errors="replace")
        return json.loads(text, parse_float=Fraction, parse_constant=str, strict=False)
    except RecursionError:
        raise Problem(Cause.SETUP, "a reply is nested hundreds of levels deep") from None


def skimmer(paths: Iterable[str]) -> Decoder:
    """A decoder that skips whatever lies on none of these paths, and so is five times as fast."""
    steps = [list(filter(None, path.replace("[]", ".[].").split("."))) for path in paths]
    return msgspec.json.Decoder(_shape(steps), float_hook=Fraction)


def _shape(paths: list[list[str]]) -> Any:
    if not all(path and not path[0].isdecimal() for path in paths):
        return Any
    below = {key: _shape([path[1:] for path in paths if path[0] == key]) for key, *_ in paths}
    if "[]" in below:
        return GenericAlias(list, below["[]"]) | None
    return TypedDict("Skimmed", below, total=False) | None  # type: ignore[operator]


def column_at(path: str, values: list[Any]) -> list[Any]:
    """From each value: `a.b.0.c` reads one thing, and `a[].c` a list. Below a null, all is null."""
    head, each, tail = path.partition("[]")
    for key in filter(None, head.split(".")):
        values = [v.get(key, ABSENT) if type(v) is dict else _below(v, key) for v in values]
    return [_of_each(tail, items) for items in values] if each else values


def _below(value: Any, key: str) -> Any:
    if type(value) is list and key.isdecimal():
        return value[int(key)] if int(key) < len(value) else None
    return None if value is None else ABSENT


def _of_each(path: str, items: Any) -> Any:
    if type(items) is not list:
        return None if items is None else ABSENT
    if not items:
        return items
    found = flattened(column_at(path, items))
    present = [value for value in found if value is not ABSENT]
    return present if present or not found else ABSENT


def flattened(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if type(value) is list else [value])]


def value_at(path: str, document: Any) -> Any:
    """None if it is absent."""
    (value,) = column_at(path, [document])
    return None if value is ABSENT else value


def records_at(document: Any, path: str) -> list[Any]:
    records = value_at(path, document)
    if not isinstance(records, list):
        keys = ", ".join(list(document)[:12]) if isinstance(document, dict) else "none"
        raise Problem(
            Cause.SETUP,
            f"the reply has no list at {path or 'its top'} (its keys: {keys[:200]}); "
            "check source.records",
        )
    return records
