"""A quick decoder for pages in our own shape that hold nothing new.

It is built from the keys seen so far. On any other key, a missing one, or a value of an odd type
it gives up, and the page is read value by value instead. So it changes no result.
"""

from collections.abc import Mapping, Sequence
from types import GenericAlias
from typing import Any

import msgspec

from orders_pipeline.schema import Column
from orders_pipeline.sources import derive

Scalar = str | int | float | bool | None
_ONLY_DIGITS = bytes(ord("0") if chr(byte) in "0123456789." else ord(" ") for byte in range(256))
UNREADABLE = (msgspec.DecodeError, UnicodeError, RecursionError)


class Keys:
    """Those of one kind of object: of the orders, of their customers, or of their lines."""

    def __init__(self, columns: Sequence[Column]) -> None:
        self.columns = columns
        self.in_all: dict[str, bool] = {}  # each key seen, and whether every object had it
        self._is_first = True

    def note(self, record: Mapping[str, Any]) -> None:
        if record.keys() != self.in_all.keys():
            known = {key: always and key in record for key, always in self.in_all.items()}
            self.in_all = dict.fromkeys(record, self._is_first) | known
        self._is_first = False


class _Unread(msgspec.Struct):
    data: list[msgspec.Raw]


def is_plain(body: bytes) -> bool:
    """No NUL, and no run of sixteen digits, which could be a number that a float would round."""
    return b"0" * 16 not in body.translate(_ONLY_DIGITS) and b"\\u0000" not in body


def first_records(body: bytes, count: int) -> bytes:
    """The page, cut short."""
    return msgspec.json.encode(_Unread(msgspec.json.decode(body, type=_Unread).data[:count]))


def decoder(order: Keys, customer: Keys, line: Keys) -> msgspec.json.Decoder[Any] | None:
    names = [*order.in_all, *customer.in_all, *line.in_all]
    if not all(name.isidentifier() and name[0] != "_" for name in names):
        return None
    if (
        not {*derive.OF_ORDERS} <= order.in_all.keys()
        or not {*derive.OF_LINES} <= line.in_all.keys()
    ):
        return None
    lines: Any = GenericAlias(list, _struct(line))
    orders = GenericAlias(
        list, _struct(order, customer=_struct(customer) | None, lines=lines | None)
    )
    return msgspec.json.Decoder(msgspec.defstruct("Page", [("data", orders)]))


def _struct(keys: Keys, **nested: Any) -> Any:
    """Its fields are numbered, since a key may be a word that Python reserves."""
    types = {column.name: Scalar for column in keys.columns} | nested
    numbered = {f"field_{number}": key for number, key in enumerate(sorted(keys.in_all))}
    derivable = {*derive.OF_ORDERS, *derive.OF_LINES} & {column.name for column in keys.columns}
    types |= dict.fromkeys(derivable, str | int | float)  # a null has to be worked out
    required = derivable | {key for key, always in keys.in_all.items() if always}
    fields = [
        (field, types.get(key, Any)) if key in required else (field, types.get(key, Any), None)
        for field, key in numbered.items()
    ]
    return msgspec.defstruct(
        "Known", fields, rename=numbered, kw_only=True, forbid_unknown_fields=True, gc=False
    )
