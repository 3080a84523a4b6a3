"""Read JSON replies without losing a digit, and find values in them by path."""

import json
import sys
from collections.abc import Iterable
from contextlib import suppress
from functools import lru_cache
from itertools import repeat
from types import GenericAlias
from typing import Any

import msgspec

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.settings.source import nested

MOST_VALUES = 5_000_000
Decoder = msgspec.json.Decoder[Any]
Steps = tuple[str, ...]


class Absent:
    """Stands for a key that is not there, which is not the same as a null. So is all below it."""

    def __bool__(self) -> bool:
        return False

    def __getattr__(self, name: str) -> "Absent":
        if name.startswith("_"):
            raise AttributeError(name)
        return self


class Fraction(str):
    """A JSON number that is not an integer, as it was written."""


class Skimmed(msgspec.Struct, gc=False):
    """An object of which only some keys were kept. It is half the work of a dict."""


class Transposed(list[Skimmed]):
    """Skimmed objects, with each of their keys as a column: one pass in place of one per key."""

    def __init__(self, objects: list[Skimmed]) -> None:
        super().__init__(objects)
        columns = zip(*map(msgspec.structs.astuple, objects), strict=True)
        self.columns: dict[str, Any] = dict(zip(objects[0].__struct_fields__, columns, strict=True))


def transposed(objects: list[Any]) -> list[Any]:
    """As they are, unless every one is skimmed."""
    kinds = set(map(type, objects)) if type(objects) is list else ()
    is_skimmed = kinds and all(issubclass(kind, Skimmed) for kind in kinds)
    return Transposed(objects) if is_skimmed else objects


ABSENT: Any = Absent()
_EVERYTHING = msgspec.json.Decoder(float_hook=Fraction)
# What was decoded, with each Fraction a number again.
encode = msgspec.json.Encoder(enc_hook=lambda number: msgspec.Raw(str.encode(number))).encode


def decode(body: bytes, skim: Decoder | None = None) -> Any:
    """An odd shape, a broken character or a NaN must cost only its own record, not the page."""
    # Tiny values take 50 times their size.
    if len(body) > MOST_VALUES and body.count(b",") + body.count(b"{") > MOST_VALUES:
        raise Problem(
            Cause.SETUP, f"a reply holds over {MOST_VALUES:,} values; ask for smaller pages"
        )
    try:
        for decoder in filter(None, (skim, _EVERYTHING)):
            with suppress(msgspec.DecodeError, UnicodeError):
                return decoder.decode(body)
        text = body.decode("utf-8-sig", errors="replace")
        return json.loads(text, parse_float=Fraction, parse_constant=str, strict=False)
    except RecursionError:
        raise Problem(Cause.SETUP, "a reply is nested hundreds of levels deep") from None


@lru_cache(maxsize=32)
def skimmer(
    paths: frozenset[str], closed: frozenset[str] = frozenset(), leaf: Any = Any
) -> Decoder:
    """A decoder that keeps only what lies on these paths, each as a `leaf`.

    It gives up on an object at one of the `closed` paths that has any other key.
    """
    return msgspec.json.Decoder(
        _shape((), [*map(steps_of, paths)], {*map(steps_of, closed)}, leaf), float_hook=Fraction
    )


def steps_of(path: str) -> Steps:
    return tuple(filter(None, path.replace("[]", ".[].").split(".")))


def _shape(here: Steps, paths: list[Steps], closed: set[Steps], leaf: Any) -> Any:
    below = [path[len(here) :] for path in paths if path[: len(here)] == here]
    if below == [()]:
        return leaf
    if not all(path and path[0].isprintable() and not path[0].isdecimal() for path in below):
        return Any
    shapes = {key: _shape((*here, key), paths, closed, leaf) for key in {path[0] for path in below}}
    if "[]" in shapes:
        return GenericAlias(list, shapes["[]"]) | None
    if any({'"', "\\"} & set(key) for key in shapes):  # msgspec takes no such name
        return Any
    struct = msgspec.defstruct(
        "Skimmed",
        [(_attribute(key), shape, ABSENT) for key, shape in shapes.items()],
        bases=(Skimmed,),
        rename={_attribute(key): key for key in shapes},
        forbid_unknown_fields=here in closed,
    )
    return struct | None


def _attribute(key: str) -> str:
    return f"key_{key.encode(errors='replace').hex()}"


def column_at(path: str, values: list[Any]) -> list[Any]:
    """From each value: `a.b.0.c` reads one thing, and `a[].c` a list. Below a null, all is null."""
    head, each, tail = path.partition("[]")
    for key in filter(None, head.split(".")):
        if isinstance(values, Transposed):
            values = values.columns[_attribute(key)]
        elif isinstance(next(filter(None, values), None), Skimmed):
            values = list(map(getattr, values, repeat(sys.intern(_attribute(key))), repeat(None)))
        else:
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
    return ABSENT if found and found.count(ABSENT) == len(found) else found


def flattened(values: Iterable[Any]) -> list[Any]:
    return [item for value in values for item in (value if type(value) is list else [value])]


def value_at(path: str, document: Any) -> Any:
    """None if it is absent."""
    (value,) = column_at(path, [document])
    return None if value is ABSENT else value


def document_with(value: Any, path: str) -> Any:
    """One in which `value_at` finds that value."""
    head, each, tail = path.partition("[]")
    if each:
        value = [document_with([item] if "[]" in tail else item, tail) for item in value]
    return nested(list(steps_of(head)), value)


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
