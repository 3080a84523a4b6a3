"""Remove people from a page. Their orders keep only the fields that the sales figures need."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from datetime import datetime
from functools import cached_property
from typing import Any

from msgspec.structs import replace

from orders_pipeline.core import rules
from orders_pipeline.core.addresses import (
    Addresses,
    folded,
    is_address,
    possible_in,
    texts_with_an_at,
)
from orders_pipeline.core.paths import EACH, Pick, Steps, steps_of
from orders_pipeline.core.settings import Settings
from orders_pipeline.sources import Source
from orders_pipeline.sources.mapping.reading import Field, storable
from orders_pipeline.sources.replies import as_text, encode, value_at
from orders_pipeline.storage import erasures
from orders_pipeline.storage.erasures import API, HISTORY, Erasure, Person
from orders_pipeline.storage.lake import Lake
from orders_pipeline.storage.ledger import lake_copy

Paths = list[Steps]
Ids = list[str | None]
IDS = ("order_id", "customer.customer_id")


@dataclass(frozen=True)
class Sighting:
    """A sighting is one order, with the account and the addresses that it carries."""

    order_id: str | None
    customer_id: str | None
    emails: frozenset[str]  # folded
    origin: str = API


@dataclass(frozen=True)
class ErasedIds:
    """These are the erased order ids and accounts of one origin, the API or the history.

    An account was hashed with the history's id prefix of that time, which may have changed since.
    """

    hash_key: str
    prefix_then: str
    prefix_now: str
    marks: set[str] = field(default_factory=set)
    order_ids: set[str] = field(default_factory=set)  # with today's prefix

    def has_any(self, order_ids: Ids, customer_ids: Ids) -> bool:
        accounts = filter(None, customer_ids)
        return not self.order_ids.isdisjoint(order_ids) or any(map(self._has_customer, accounts))

    def _has_customer(self, customer_id: str) -> bool:
        as_then = self.prefix_then + customer_id.removeprefix(self.prefix_now)
        return erasures.customer_mark(self.hash_key, as_then) in self.marks


class Filter:
    """A filter applies a shop's erasures and its `privacy.personal_data` setting to pages.

    It is false if it has nothing to remove.
    """

    def __init__(
        self,
        done: Sequence[Erasure],
        shop: str,
        id_prefix: str = "",
        applies_to_all: bool = False,
        secret: str = "",
    ) -> None:
        self.secret = secret  # of the hash that stands for an address: the id of the shop's lake
        self.applies_to_all = applies_to_all
        self._own = [erasure for erasure in done if erasure.shop == shop]
        self._marks: dict[str, set[str]] = defaultdict(set)  # by their key
        for erasure in done:
            self._marks[erasure.hash_key] |= erasure.marks
        self._ids = {origin: self._ids_in(origin, id_prefix) for origin in (API, HISTORY)}

    @classmethod
    def of(cls, settings: Settings, lake: Lake) -> "Filter":
        applies_to_all, done = (
            settings.privacy.personal_data == "none",
            erasures.read(settings, lake),
        )
        if lake_id := lake_copy.lake_id(lake):
            done = [e if e.lake_id in ("", lake_id) else _of_an_earlier_platform(e) for e in done]
        return cls(done, settings.shop, settings.id_prefix, applies_to_all, secret=lake_id)

    @classmethod
    def for_one(cls, person: Person) -> "Filter":
        """Build a filter that matches only this person, to search for them before erasing."""
        erasure = Erasure("never stored", datetime.min, "", "", set(), person.order_ids)
        erasure.marks = erasure.marks_of(person)
        return cls([erasure], erasure.shop)

    def _ids_in(self, origin: str, id_prefix: str) -> list[ErasedIds]:
        """Collect the erased ids that apply to one origin, under today's id prefix.

        Suppose that the history's order 7 was erased, and the history then got the prefix `old-`.
        The erasure now applies to `old-7`, and not to the API's order 7, which is someone else's.
        """
        found: dict[tuple[str, str, str], ErasedIds] = {}
        for erasure in self._own:
            then = now = ""
            if erasure.id_prefix != id_prefix:
                if origin not in erasure.origins:
                    continue
                if origin == HISTORY:
                    then, now = erasure.id_prefix, id_prefix
            key = (erasure.hash_key, then, now)
            ids = found.setdefault(key, ErasedIds(*key))
            ids.marks.update(erasure.marks)
            ids.order_ids.update(now + id_.removeprefix(then) for id_ in erasure.order_ids)
        return list(found.values())

    @property
    def order_ids(self) -> set[str]:
        return {id_ for every in self._ids.values() for ids in every for id_ in ids.order_ids}

    @cached_property
    def version(self) -> str:
        """Return what is stored with a batch, to tell whether it has been through this filter."""
        marks = sum(map(len, self._marks.values()))
        return f"{marks} {len(self.order_ids)} {self.applies_to_all}" if self else ""

    def __bool__(self) -> bool:
        return bool(self._marks) or self.applies_to_all

    def page(self, source: Source, body: bytes) -> bytes:
        """Return the page without the personal data to remove, or unchanged if it has none."""
        if not (self and body):
            return body
        document, records = source.decode_page(body)
        emails, is_changed = self._emails_in(body), False
        if not (emails or self.applies_to_all or self._has_erased_ids(source, records)):
            return body
        neutral = _paths(source, is_neutral)
        with_account = _paths(source, lambda f: is_neutral(f) or f.key == "customer.customer_id")
        nameless = _paths(source, lambda f: f.key not in ("customer.email", "customer.name"))
        for record, seen in zip(records, _sightings(source, records, emails), strict=True):
            if self._is_erased(seen):
                kept = _redacted(_pruned(record, neutral), Addresses(seen.emails))
            elif not emails.isdisjoint(seen.emails):  # another account may use the address
                kept = _pruned(
                    record, with_account if rules.is_account(seen.customer_id) else neutral
                )
            elif self.applies_to_all:
                kept = _pruned(record, nameless)
            else:
                continue
            if kept != record:
                is_changed = True
            record.update(kept)
        return encode(_redacted(document, Addresses(emails))) if is_changed or emails else body

    def people_in(self, source: Source, body: bytes) -> list[Sighting]:
        """Return a sighting of each order on the page that has an erased id or address."""
        if not body:
            return []
        emails = self._emails_in(body)
        every = _sightings(source, source.decode_page(body).records, emails)
        return [seen for seen in every if self._is_erased(seen) or seen.emails & emails]

    def _is_erased(self, seen: Sighting) -> bool:
        return any(i.has_any([seen.order_id], [seen.customer_id]) for i in self._ids[seen.origin])

    def _has_erased_ids(self, source: Source, records: list[Any]) -> bool:
        orders, customers = (_texts(source, key, records) for key in IDS)
        return any(ids.has_any(orders, customers) for ids in self._ids[_origin(source)])

    def _emails_in(self, body: bytes) -> set[str]:
        """Return the addresses of erased people, anywhere in the JSON."""
        if not self._marks:
            return set()
        texts = set(texts_with_an_at(body))
        found = {email for text in texts for email in possible_in(text) if is_address(email)}
        return {
            email
            for email in found
            for hash_key, marks in self._marks.items()
            if erasures.email_mark(hash_key, email) in marks
        }


def _of_an_earlier_platform(erasure: Erasure) -> Erasure:
    """Adapt an erasure from the shop's old platform, whose orders are now the history."""
    return replace(erasure, id_prefix="", origins={HISTORY})


def addresses_among(texts: Iterable[str | None]) -> frozenset[str]:
    return frozenset(filter(is_address, (folded(text or "") for text in texts)))


def _sightings(source: Source, records: list[Any], erased: set[str]) -> Iterator[Sighting]:
    columns = (_texts(source, key, records) for key in (*IDS, "customer.email"))
    for record, order_id, customer_id, email in zip(records, *columns, strict=True):
        emails = addresses_among([email])
        if erased and not (customer_id or email):  # a guest's address may be in an unmapped field
            emails = frozenset(erased.intersection(_texts_in(record)))
        yield Sighting(order_id, customer_id, emails, _origin(source))


def _texts(source: Source, key: str, records: list[Any]) -> Ids:
    return list(source.mapper.fields[key].read(records).texts.to_pylist())


def _origin(source: Source) -> str:
    return HISTORY if source.is_history else API


def is_neutral(field: Field) -> bool:
    """Tell whether a field stays on an erased person's order."""
    return not field.column.is_personal


def _paths(source: Source, is_kept: Callable[[Field], bool]) -> Paths:
    return list(map(steps_of, (*source.mapper.paths_of(is_kept), *source.also_reads)))


def _texts_in(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield folded(value)
    elif type(value) is dict:
        yield from _texts_in(list(value.values()))
    elif type(value) is list:
        for each in value:
            yield from _texts_in(each)


def _pruned(value: Any, kept: Paths) -> Any:
    """Set everything outside the kept paths to null. The keys stay, or it would look like drift."""
    if () in kept:
        return value
    if type(value) is dict and kept:
        return {k: _pruned(v, [p[1:] for p in kept if p[0] == k]) for k, v in value.items()}
    if type(value) is list and kept:
        return [_pruned(item, _within(item, n, kept)) for n, item in enumerate(value)]
    return None


def _within(item: Any, position: int, kept: Paths) -> Paths:
    """Return what is kept of one item of a list. A picked item keeps the key that picks it."""
    within = []
    for path in kept:
        step = path[0]
        if step in (EACH, str(position)):
            within.append(path[1:])
        elif isinstance(step, Pick) and as_text(value_at(step.key, item)) == step.value:
            within += [path[1:], steps_of(step.key)]
    return within


def _redacted(value: Any, addresses: Addresses) -> Any:
    """Return the value without these addresses, and with every text fit to be stored."""
    if type(value) is dict:
        return {
            _redacted(key, addresses): _redacted(each, addresses) for key, each in value.items()
        }
    if type(value) is list:
        return [_redacted(each, addresses) for each in value]
    if type(value) is str:
        return storable(addresses.redact(value) if addresses.variants else value)
    return value
