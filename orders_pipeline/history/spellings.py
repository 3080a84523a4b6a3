"""Settle how a history writes its numbers, dates and ids, from all of its values together.

`numbers` and `dates` return how to rewrite one value. What the values leave open is refused.
"""

import re
from collections.abc import Callable, Iterable
from contextlib import suppress
from datetime import datetime

import pyarrow as pa
import pyarrow.compute as pc
from dateutil import parser

from orders_pipeline.history.reading import fault
from orders_pipeline.sources.mapping.values import is_number, without_separators

Rewrite = Callable[[str], str]
SYMBOL = r"\s*[$€£¥₹]?\s*"
DRESSED = re.compile(rf"([-\u2212(]?){SYMBOL}(-?)([\d.,'\u2019\s]*\d){SYMBOL}(\)?)")
SPACES = re.compile(r"['\u2019\s]")
# Such as 1.250 or 1,250: a thousand and a quarter, or one and a quarter.
EITHER = re.compile(r"-?[1-9]\d{0,2}[.,]\d{3}")
NUMERIC_DATE = re.compile(r"(\d{1,4})([./-])(\d{1,2})\2(\d{1,4})\.?(?:[,\sT]+(.*))?")
SHORTENED = r"^\p{Nd}([.,]\p{Nd}+)?[eE]\+\p{Nd}+$"  # for Arrow, whose \d is only ASCII
DOTTED_CLOCK = re.compile(r"(?<=[\sT])\d\d?(\.\d\d){1,2}$")
BEFORE_OFFSET = re.compile(r" ?\b(?:GMT|UTC)(?=[+-]\d)")  # dateutil would turn the sign round


def _undressed(text: str) -> str:
    """Without a currency's symbol, and with a plain minus for brackets or a trailing one."""
    found = DRESSED.fullmatch(f"-{text[:-1]}" if text.endswith("-") else text)
    if not found or (found[1] == "(") != bool(found[4]) or (found[1] and found[2]):
        return text
    return "-" * bool(found[1] or found[2]) + found[3]


def _decimal_mark(text: str) -> str | None:
    marks = re.findall("[.,]", text)
    if not marks or EITHER.fullmatch(text) or not re.fullmatch(r"-?[\d.,'\u2019\s]+", text):
        return None
    if marks.count(marks[-1]) > 1:  # then those are thousands
        return "," if marks[-1] == "." else "."
    return str(marks[-1])


def numbers(values: Iterable[str], dots_by_default: bool) -> Rewrite:
    texts = [_undressed(value) for value in values]
    examples = {mark: text for text in texts if (mark := _decimal_mark(text))}
    fix = "give the rules of its amounts `decimal` and `thousands`"
    if len(examples) > 1:
        both = " and ".join(examples.values())
        raise fault(f"its amounts have both decimal marks, as in {both}; write them one way")
    for text in () if examples else texts:
        if EITHER.fullmatch(text) and ("," in text or not dots_by_default):
            raise fault(f"{text} may or may not have a decimal mark; {fix}")
    decimal = next(iter(examples), ".")
    thousands = "," if decimal == "." else "."

    def rewrite(value: str) -> str:
        text = SPACES.sub(thousands, _undressed(value))
        if thousands not in text and is_number(plain := text.replace(",", ".")):
            return plain
        return without_separators(text, thousands, decimal)

    return rewrite


def dates(values: Iterable[str], field: str) -> Rewrite:
    fix = f"give source.history.fields.{field} a `format`, such as '%d/%m/%Y %H:%M'"
    day_first: dict[bool, str] = {}
    undecided = None
    for found in filter(None, map(NUMERIC_DATE.fullmatch, values)):
        first, separator, second, last, _ = found.groups()
        if len(first) == 4:
            continue
        if len(last) < 4:
            raise fault(f"the date {found[0]} has no full year; {fix}")
        if int(first) > 12 or int(second) > 12 or separator == ".":
            day_first[int(second) <= 12] = found[0]
        elif int(first) != int(second):
            undecided = found[0]
    if len(day_first) > 1:
        both = " and ".join(day_first.values())
        raise fault(
            f"its dates have the day both first and second, as in {both}; write them one way"
        )
    if undecided and not day_first:
        raise fault(f"the date {undecided} may have its day or its month first; {fix}")
    return lambda value: _iso(value, True in day_first)


def _iso(text: str, is_day_first: bool) -> str:
    """What cannot be read stays as it is."""
    plain = DOTTED_CLOCK.sub(lambda clock: clock[0].replace(".", ":"), BEFORE_OFFSET.sub(" ", text))
    with suppress(ValueError):
        return datetime.fromisoformat(plain).isoformat()
    if found := NUMERIC_DATE.fullmatch(plain):
        first, _, second, last, clock = found.groups("")
        order = (last, second, first) if is_day_first else (last, first, second)
        year, month, day = (first, second, last) if len(first) == 4 else order
        plain = f"{year}-{month:0>2}-{day:0>2} {clock}".strip()
        with suppress(ValueError):
            return datetime.fromisoformat(plain).isoformat()
    elif not (re.search(r"[a-zA-Z]{3}", text) and re.search(r"\b\d{4}\b", text)):
        return text
    try:  # dateutil would fill in a missing day, and pass over a zone that it does not know
        one, other = (
            parser.parse(plain, default=datetime(2000, n, n), tzinfos=_zone) for n in (1, 2)
        )
    except (ValueError, OverflowError):
        return text
    return one.isoformat() if one == other else text


def _zone(name: str | None, offset: int | None) -> int | None:
    if name and offset is None:
        raise ValueError(name)
    return offset


def ids(values: pa.ChunkedArray, field: str) -> pa.ChunkedArray:
    for value in values.filter(pc.match_substring_regex(values, SHORTENED)):
        raise fault(
            f"the {field} {value} was shortened by a spreadsheet, and may stand for several; "
            "export the file again, and do not save it from there"
        )
    return pc.replace_substring_regex(values, r"^(\p{Nd}+)[.,]0+$", r"\1")  # as floats write 7
