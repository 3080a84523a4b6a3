"""Apply one rule of the field map to a page of records at once, giving a column of text."""

import html
from collections.abc import Callable
from dataclasses import dataclass, field
from types import NoneType
from typing import Any
from zoneinfo import ZoneInfo

from orders_pipeline.schema import Column
from orders_pipeline.settings.source import FieldRule, Place
from orders_pipeline.sources.mapping import values as single
from orders_pipeline.sources.replies import ABSENT, Absent, Fraction, column_at, flattened

Texts = list[str | None]


@dataclass
class Reading:
    texts: Texts
    absent: list[int] = field(default_factory=list)  # the rows that lack the key
    nested: list[int] = field(default_factory=list)  # those with a list or an object there


def as_text(value: Any) -> Any:
    if type(value) is bool:
        return str(value).lower()
    return str(value) if type(value) is int else value


def paths_of(place: Place) -> list[str]:
    return [path.strip() for path in (place.path or "").split(" + ")]


def find(place: Place, records: list[Any], incomplete: Any = ABSENT) -> list[Any]:
    """`incomplete` stands for a value of which only the parent, or only some terms, are there."""
    paths = paths_of(place)
    terms = [column_at(path, records) for path in paths]
    found = terms[0]
    if len(terms) > 1:
        found = [_joined(values, incomplete) for values in zip(*terms, strict=True)]
    if incomplete is not ABSENT and any("." in path for path in paths) and ABSENT in found:
        for parent in (path.rpartition(".")[0] for path in paths if "." in path):
            pairs = zip(found, column_at(parent, records), strict=True)
            found = [incomplete if v is ABSENT and p is not ABSENT else v for v, p in pairs]
    if place.only or place.null_if is not None:
        found = [value if _counts(place, value) else None for value in found]
    return found


def _joined(values: tuple[Any, ...], incomplete: Any) -> Any:
    present = [value for value in values if value is not ABSENT]
    if not present:
        return ABSENT
    return flattened(present) if len(present) == len(values) or incomplete is ABSENT else incomplete


def _counts(place: Place, value: Any) -> bool:
    text = as_text(value)
    return value is ABSENT or (text != place.null_if and (not place.only or text in place.only))


def _is_nested(value: Any) -> bool:
    return isinstance(value, list | dict)


def _first(values: tuple[Any, ...]) -> Any:
    given = (value for value in values if value not in (ABSENT, None, "", []))
    return next(given, ABSENT if all(value is ABSENT for value in values) else None)


@dataclass(frozen=True)
class Field:
    key: str  # as the drift check knows it: `tax`, `customer.name` or `lines.sku`
    column: Column
    rule: FieldRule
    zone: ZoneInfo | None = None
    is_native: bool = False  # it has our name and form already, and is taken to the letter

    @property
    def may_be_absent(self) -> bool:
        return self.rule.optional or self.rule.default is not None

    def read(self, records: list[Any], places: Callable[[], list[int]] = list) -> Reading:
        """`places` gives those of each record's currency."""
        reading = Reading(self._find(records))
        kinds = set(map(type, reading.texts))
        if Absent in kinds:
            if not self.may_be_absent:
                reading.absent = [n for n, value in enumerate(reading.texts) if value is ABSENT]
            reading.texts = [None if value is ABSENT else value for value in reading.texts]
        if kinds == {int}:
            reading.texts = list(map(str, reading.texts))
        elif self._has_separators or kinds - {str, Fraction, NoneType, Absent}:
            reading.texts = list(map(self._text, reading.texts))
            if kinds & {list, dict}:
                reading.nested = [n for n, v in enumerate(reading.texts) if _is_nested(v)]
                for row in reading.nested:
                    reading.texts[row] = None
        if not self.is_native:
            reading.texts = self._converted(reading.texts, places)
        return reading

    def _find(self, records: list[Any]) -> list[Any]:
        # Half an amount is worse than none. This text is no number, so its record is quarantined.
        is_strict = self.column.kind == "decimal" and not (self.may_be_absent or self.is_native)
        incomplete = f"no `{self.rule.path}`" if is_strict and self.rule.path else ABSENT
        choices = [find(place, records, incomplete) for place in self.rule.places]
        if len(choices) == 1:
            return choices[0]
        return list(map(_first, zip(*choices, strict=True))) if choices else [None] * len(records)

    @property
    def _has_separators(self) -> bool:
        return bool(self.rule.thousands) or self.rule.decimal != "."

    def _text(self, value: Any) -> Any:
        if type(value) is str and self._has_separators:
            return single.without_separators(value, self.rule.thousands, self.rule.decimal)
        if type(value) is not list or self.is_native:
            return as_text(value)
        terms = [self._text(item) for item in value if item not in (None, "")]
        if not all(isinstance(term, str) for term in terms):
            return value
        return single.total_of(terms) if self.column.kind == "decimal" else " ".join(terms)

    def _converted(self, texts: Texts, places: Callable[[], list[int]]) -> Texts:
        rule, default = self.rule, self.rule.default
        if "" in texts:
            texts = [text or None for text in texts]
        if self.column.kind == "timestamp":
            texts = [
                text
                if not text or (not rule.format and single.is_plain_time(text))
                else single.plain_time(text, rule.format, self.zone)
                for text in texts
            ]
            default = default and single.plain_time(default, None, self.zone)
        if rule.minor_units or rule.scale:  # an exponent moves the point, and loses no digit
            scales = places() if rule.minor_units else [rule.scale or 0] * len(texts)
            texts = [text and f"{text}e-{n}" for text, n in zip(texts, scales, strict=True)]
        if rule.negate:
            texts = [text and single.negated(text) for text in texts]
        if rule.html:
            texts = [text and html.unescape(text) for text in texts]
        return texts if default is None else [text or default for text in texts]
