"""Bring a page's records into the shape that typing expects, and note which keys they have."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from types import GenericAlias
from typing import Any

import msgspec

from orders_pipeline import schema
from orders_pipeline.schema import Column
from orders_pipeline.sources import Source

Scalar = str | int | float | bool | None
# Sixteen digits in a row could be a number that a float would round.
_DIGITS = bytes(ord("0") if chr(byte) in "0123456789." else ord(" ") for byte in range(256))
_SURROGATE = re.compile("[\ud800-\udfff]")


class _Unread(msgspec.Struct):
    data: list[msgspec.Raw]


class Unusable(Exception):
    pass


def _scalars(record: dict[str, Any], columns: Sequence[Column], prefix: str = "") -> dict[str, Any]:
    values = {}
    for column in columns:
        value = record.get(column.name)
        if type(value) is str:
            if not value.isprintable():
                value = _storable(value, prefix + column.name)
        elif type(value) not in (type(None), Decimal, bool):
            raise Unusable(f"{prefix}{column.name} is a list or an object, not a single value")
        values[column.name] = value
    return values


def _storable(text: str, name: str) -> str:
    """Warehouses take neither NUL nor half a character. Mending a key could merge two."""
    mended = _SURROGATE.sub("\ufffd", text.replace("\0", ""))
    if mended != text and name.endswith(("_id", "sku")):
        raise Unusable(f"{name} holds a NUL or a broken character")
    return mended


class Shaper:
    """One per batch. `fields` maps each key seen to whether all of its parents had it."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._columns = {
            "": source.settings.order_columns,
            "customer.": schema.CUSTOMER,
            "lines.": schema.LINE,
        }
        self._may_hurry = source.mapper.is_identity and source.settings.records == "data"
        self._any: dict[str, set[str]] = {}
        self._all: dict[str, set[str]] = {}
        self._known_shape: msgspec.json.Decoder[Any] | None = None

    @property
    def fields(self) -> dict[str, bool]:
        return {
            prefix + key: key in self._all[prefix]
            for prefix, keys in self._any.items()
            for key in sorted(keys)[:200]
            if len(key) <= 64 and key.isprintable()
        }

    def orders(self, body: bytes) -> list[Any]:
        """A page shaped like the records before it teaches nothing, so msgspec alone reads it."""
        if self._may_hurry and b"0" * 16 not in body.translate(_DIGITS) and b"\\u0000" not in body:
            with suppress(msgspec.DecodeError, UnicodeError, RecursionError):
                if not self._any:
                    first = msgspec.json.decode(body, type=_Unread).data[:30]
                    self._carefully(msgspec.json.encode(_Unread(first)))
                if self._known_shape:
                    return list(self._known_shape.decode(body).data)
        return self._carefully(body)

    def _carefully(self, body: bytes) -> list[Any]:
        mapper = self._source.mapper
        orders = [self._order(mapper.order(record)) for record in self._source.orders(body)]
        if self._may_hurry and orders:
            self._known_shape = self._decoder()
        return orders

    def products(self, body: bytes) -> Iterator[dict[str, Any]]:
        for record in self._source.products(body):
            try:
                yield _scalars(self._source.mapper.product(record), schema.PRODUCT)
            except (Unusable, AttributeError):
                continue  # its lines will show as unknown SKUs

    def _take(self, record: Any, prefix: str) -> dict[str, Any]:
        if type(record) is not dict:
            raise Unusable(f"{prefix.rstrip('.') or 'the record'} is not made of JSON objects")
        self._any.setdefault(prefix, set()).update(record)
        self._all.setdefault(prefix, set(record)).intersection_update(record)
        return _scalars(record, self._columns[prefix], prefix)

    def _order(self, record: Any) -> dict[str, Any]:
        try:
            order = self._take(record, "")
            if record.get("customer") is not None:
                order["customer"] = self._take(record["customer"], "customer.")
            if type(lines := record.get("lines")) not in (list, type(None)):
                raise Unusable("lines is not a list")
            order["lines"] = [self._take(line, "lines.") for line in lines or []]
            return order
        except Unusable as error:
            order_id = record.get("order_id") if type(record) is dict else None
            readable = type(order_id) is str and order_id.isprintable()
            return {"order_id": order_id if readable else None, "_unusable": str(error)}

    def _struct(self, prefix: str, nested: dict[str, Any]) -> Any:
        keys = sorted(self._any.get(prefix, ()))
        types = {column.name: Scalar for column in self._columns[prefix]} | nested
        fields = [
            (f"f{n}", types.get(key, Any), *([] if key in self._all[prefix] else [None]))
            for n, key in enumerate(keys)
        ]
        return msgspec.defstruct(
            "Known",
            fields,
            rename={f"f{n}": key for n, key in enumerate(keys)},
            kw_only=True,
            forbid_unknown_fields=True,
            gc=False,
        )

    def _decoder(self) -> msgspec.json.Decoder[Any] | None:
        keys = {key for keys in self._any.values() for key in keys}
        if not all(key.isidentifier() and key != "_unusable" for key in keys):
            return None
        lines: Any = GenericAlias(list, self._struct("lines.", {}))
        nested = {"customer": self._struct("customer.", {}) | None, "lines": lines | None}
        orders = GenericAlias(list, self._struct("", nested))
        return msgspec.json.Decoder(msgspec.defstruct("Page", [("data", orders)]))
