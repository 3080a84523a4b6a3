"""Bring a page's records into the shape that typing expects, and note which keys they have."""

import re
from collections.abc import Iterator, Sequence
from contextlib import suppress
from decimal import Decimal
from typing import Any

from orders_pipeline import schema
from orders_pipeline.schema import Column
from orders_pipeline.sources import Source
from orders_pipeline.steps.stage import known_shape
from orders_pipeline.steps.stage.known_shape import Keys

_SURROGATE = re.compile("[\ud800-\udfff]")
RECORDS_TO_LEARN_FROM = 30
MOST_KEYS, LONGEST_KEY = 200, 64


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


def _storable(text: str, name: str) -> str | None:
    """Warehouses take neither NUL nor half a character. Mending a key could merge two."""
    mended = _SURROGATE.sub("\ufffd", text.replace("\0", ""))
    if mended != text and name in ("order_id", "lines.line_id"):
        raise Unusable(f"{name} holds a NUL or a broken character")
    return None if mended != text and name.endswith(schema.REFERENCES) else mended


class Shaper:
    """One per batch."""

    def __init__(self, source: Source) -> None:
        self._source = source
        self._keys = {
            "": Keys(source.settings.order_columns),
            "customer.": Keys(schema.CUSTOMER),
            "lines.": Keys(schema.LINE),
        }
        self._has_our_shape = source.mapper.is_identity and source.settings.records == "data"
        self._decoder: Any = None

    @property
    def fields(self) -> dict[str, bool]:
        """Each key seen, such as `lines.sku`, and whether all of its parents had it."""
        return {
            prefix + key: keys.in_all[key]
            for prefix, keys in self._keys.items()
            for key in sorted(keys.in_all)[:MOST_KEYS]
            if len(key) <= LONGEST_KEY and key.isprintable()
        }

    def orders(self, body: bytes) -> list[Any]:
        if self._has_our_shape and known_shape.is_plain(body):
            with suppress(*known_shape.UNREADABLE):
                if not self._keys[""].in_all:
                    self._value_by_value(known_shape.first_records(body, RECORDS_TO_LEARN_FROM))
                if self._decoder:
                    return list(self._decoder.decode(body).data)
        return self._value_by_value(body)

    def products(self, body: bytes) -> Iterator[dict[str, Any]]:
        for record in self._source.products(body):
            try:
                yield _scalars(self._source.mapper.product(record), schema.PRODUCT)
            except (Unusable, AttributeError):
                continue  # its lines will show as unknown SKUs

    def _value_by_value(self, body: bytes) -> list[Any]:
        mapper = self._source.mapper
        orders = [self._order(mapper.order(record)) for record in self._source.orders(body)]
        if self._has_our_shape and orders:
            self._decoder = known_shape.decoder(*self._keys.values())
        return orders

    def _order(self, record: Any) -> dict[str, Any]:
        try:
            order = self._object(record, "")
            if record.get("customer") is not None:
                order["customer"] = self._object(record["customer"], "customer.")
            if type(lines := record.get("lines")) not in (list, type(None)):
                raise Unusable("lines is not a list")
            order["lines"] = [self._object(line, "lines.") for line in lines or []]
            return self._source.mapper.complete(order)
        except Unusable as error:
            given = record if type(record) is dict else {}
            texts = (
                (name, given.get(name))
                for name in ("order_id", "order_date", "updated_at", "currency")
            )
            readable = {
                name: text for name, text in texts if type(text) is str and text.isprintable()
            }
            return readable | {"_unusable": str(error)}

    def _object(self, record: Any, prefix: str) -> dict[str, Any]:
        if type(record) is not dict:
            raise Unusable(f"{prefix.rstrip('.') or 'the record'} is not made of JSON objects")
        self._keys[prefix].note(record)
        return _scalars(record, self._keys[prefix].columns, prefix)
