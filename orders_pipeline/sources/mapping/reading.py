"""Apply one rule of the field map to a page of records at once, giving a column of text."""

import html
import re
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from typing import Any
from zoneinfo import ZoneInfo

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.schema import TIME, Column
from orders_pipeline.settings.fields import FieldRule, Place
from orders_pipeline.sources.mapping import values as single
from orders_pipeline.sources.replies import ABSENT, Absent, column_at, flattened

TEXT = pa.string()
NULL = pa.scalar(None, TEXT)
MEANS_NO: tuple[Any, ...] = (ABSENT, None, "", "0", "false", [], {})
OPERATOR = re.compile(" ([+-]) ")
_HALF_CHARACTER = re.compile("[\ud800-\udfff]")


@dataclass
class Reading:
    texts: pa.Array
    absent: int = 0  # how many rows lack the key
    nested: list[int] = field(default_factory=list)  # the rows with a list or an object there
    partial: list[int] = field(default_factory=list)  # those with a sum in which a term is null


def storable(text: str) -> str:
    """Without half characters. By the NUL left beside each, typing knows a key for broken."""
    return _HALF_CHARACTER.sub("\0\ufffd", text)


def text_array(texts: list[str | None]) -> pa.Array:
    try:
        return pa.array(texts, TEXT)
    except UnicodeError:
        return text_array([text and storable(text) for text in texts])


def for_each_distinct(texts: pa.Array, change: Callable[[str], str]) -> pa.Array:
    encoded = texts.dictionary_encode()
    return text_array(list(map(change, encoded.dictionary.to_pylist()))).take(encoded.indices)


def as_text(value: Any) -> Any:
    if type(value) is bool:
        return str(value).lower()
    return str(value) if type(value) is int else value


def paths_of(place: Place) -> list[str]:
    return [path.strip() for path in OPERATOR.split(place.path or "")[::2]]


def _minus(value: Any) -> Any:
    if type(value) is list:
        return list(map(_minus, value))
    return single.negated(text) if isinstance(text := as_text(value), str) and text else value


def find(place: Place, records: list[Any], incomplete: Any = ABSENT) -> list[Any]:
    """`incomplete` stands for a value of which only the parent, or only some terms, are there."""
    paths = paths_of(place)
    terms = [column_at(path, records) for path in paths]
    for number, sign in enumerate(OPERATOR.findall(place.path or ""), start=1):
        if sign == "-":
            terms[number] = _minus(list(terms[number]))
    found = terms[0]
    if len(terms) > 1 or "[]" in paths[0]:
        found = [_joined(values, incomplete) for values in zip(*terms, strict=True)]
    if incomplete is not ABSENT and any("." in path for path in paths) and ABSENT in found:
        for parent in (path.rpartition(".")[0] for path in paths if "." in path):
            pairs = zip(found, column_at(parent, records), strict=True)
            found = [incomplete if v is ABSENT and p is not ABSENT else v for v, p in pairs]
    if place.only or place.null_if is not None:
        found = [value if _counts(place, value) else None for value in found]
    return found


def unmarked(skip_if: Place, records: list[Any]) -> list[bool]:
    """Say of each record whether it is kept, because it lacks the mark that `skip_if` names."""
    means_no = (ABSENT, None) if skip_if.only else MEANS_NO
    return [as_text(mark) in means_no for mark in find(skip_if, records)]


def _joined(values: tuple[Any, ...], incomplete: Any) -> Any:
    terms = flattened(values)
    if ABSENT not in terms:
        return terms if terms.count(None) < len(terms) or not terms else None
    if values.count(ABSENT) == len(values):
        return ABSENT
    if incomplete is ABSENT:
        return [term for term in terms if term is not ABSENT]
    return incomplete


def _counts(place: Place, value: Any) -> bool:
    text = as_text(value)
    return value is ABSENT or (text != place.null_if and (not place.only or text in place.only))


def _first(incomplete: Any, *values: Any) -> Any:
    for value in values:
        if value not in (ABSENT, None, "", [], incomplete):
            return value
    if incomplete is not ABSENT and incomplete in values:
        return incomplete
    return ABSENT if values.count(ABSENT) == len(values) else None


@dataclass(frozen=True)
class Field:
    key: str  # as the drift check knows it: `tax`, `customer.name` or `lines.sku`
    column: Column
    rule: FieldRule
    zone: ZoneInfo | None = None
    is_native: bool = False  # it has our name and form already, and is taken to the letter
    is_extra: bool = False

    @property
    def may_be_absent(self) -> bool:
        return self.rule.optional or self.rule.default is not None

    def read(self, records: list[Any], places: pa.Array | None = None) -> Reading:
        """`places` has those of each record's currency."""
        if self.rule.places:
            reading = self._as_texts(self._find(records))
        else:
            reading = Reading(pa.nulls(len(records), TEXT))
        if 0 < reading.absent < len(records) == reading.texts.null_count:
            reading.absent += self._below_a_null(records)  # those say nothing of the key
        if not self.is_native:
            reading.texts = self._converted(reading.texts, places)
        return reading

    def _below_a_null(self, records: list[Any]) -> int:
        parent = (self.rule.path or "").rpartition(".")[0]
        return column_at(parent, records).count(None) if parent else 0

    def _as_texts(self, values: list[Any]) -> Reading:
        """Most columns hold one kind of value, which Arrow takes in without a loop in Python."""
        kind = type(values[0]) if values else str
        with suppress(pa.ArrowException, UnicodeError, OverflowError):
            if kind is int and set(map(type, values)) == {int}:
                return Reading(pa.array(values, pa.int64()).cast(TEXT))
            if kind is not Absent and not self.has_separators:
                return Reading(pa.array(values, TEXT))
        absent = values.count(ABSENT)
        reading = Reading(pa.nulls(len(values), TEXT), 0 if self.may_be_absent else absent)
        if absent < len(values):
            texts = [None if value is ABSENT else self._text(value) for value in values]
            reading.nested = [row for row, text in enumerate(texts) if type(text) in (list, dict)]
            reading.partial = [row for row, v in enumerate(values) if type(v) is list and None in v]
            for row in reading.nested:
                texts[row] = None
            reading.texts = text_array(texts)
        return reading

    def _find(self, records: list[Any]) -> list[Any]:
        # Half an amount is worse than none. This text is no number, so its record is quarantined.
        is_strict = self.column.kind == "decimal" and not (self.may_be_absent or self.is_native)
        incomplete = f"no `{self.rule.where}`" if is_strict else ABSENT
        choices = [find(place, records, incomplete) for place in self.rule.places]
        if len(choices) == 1:
            return choices[0]
        return [_first(incomplete, *values) for values in zip(*choices, strict=True)]

    @property
    def has_separators(self) -> bool:
        return bool(self.rule.thousands) or self.rule.decimal != "."

    def _text(self, value: Any) -> Any:
        if type(value) is str and self.has_separators:
            return single.without_separators(value, self.rule.thousands, self.rule.decimal)
        if type(value) is not list or self.is_native:
            return as_text(value)
        terms = [self._text(item) for item in value if item not in (None, "")]
        if not all(isinstance(term, str) for term in terms):
            return value
        return single.total_of(terms) if self.column.kind == "decimal" else " ".join(terms)

    def _converted(self, texts: pa.Array, places: pa.Array | None) -> pa.Array:
        rule = self.rule
        if pc.min(pc.binary_length(texts)).as_py() == 0:
            texts = pc.if_else(pc.equal(texts, ""), NULL, texts)
        if self.column.kind == "timestamp" and (rule.format or not _are_plain_times(texts)):
            texts = for_each_distinct(texts, lambda t: single.plain_time(t, rule.format, self.zone))
        if rule.minor_units or rule.scale:  # an exponent moves the point, and loses no digit
            scale = places if rule.minor_units and places is not None else str(rule.scale or 0)
            texts = pc.binary_join_element_wise(texts, scale, "e-")
        if rule.negate:
            texts = for_each_distinct(texts, single.negated)
        if rule.html:
            texts = for_each_distinct(texts, html.unescape)
        if rule.default is None:
            return texts
        is_time = self.column.kind == "timestamp"
        return texts.fill_null(
            single.plain_time(rule.default, None, self.zone) if is_time else rule.default
        )


def _are_plain_times(texts: pa.Array) -> bool:
    return pc.all(pc.match_substring_regex(texts, f"^{TIME}$")).as_py() is not False
