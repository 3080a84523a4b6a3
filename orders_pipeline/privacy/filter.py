"""Take people out of a page. Of their orders, only what the money is read from stays."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from orders_pipeline.lake import Lake
from orders_pipeline.privacy import erasures
from orders_pipeline.privacy.addresses import Addresses, folded, possible_in, texts_with_an_at
from orders_pipeline.privacy.erasures import Marker, Person
from orders_pipeline.settings import Settings
from orders_pipeline.sources import Source
from orders_pipeline.sources.mapping.reading import Field, storable
from orders_pipeline.sources.replies import encode, steps_of

Paths = list[tuple[str, ...]]


@dataclass(frozen=True)
class Filter:
    marker: Marker
    marks: frozenset[str] = frozenset()
    order_ids: frozenset[str] = frozenset()
    of_everyone: bool = False

    @classmethod
    def of(cls, settings: Settings, lake: Lake) -> "Filter":
        marker, done = erasures.read(lake)
        marks = frozenset(mark for erasure in done for mark in erasure.marks)
        order_ids = frozenset(order_id for erasure in done for order_id in erasure.order_ids)
        return cls(marker, marks, order_ids, settings.privacy.personal_data == "none")

    @classmethod
    def for_one(cls, person: Person) -> "Filter":
        marker = Marker(b"never stored")
        return cls(marker, frozenset(marker.person(person)), frozenset(person.order_ids))

    @property
    def version(self) -> str:
        """Stored with a batch, to tell whether its pages have been through this very filter."""
        return f"{len(self.marks)} {len(self.order_ids)} {self.of_everyone}" if self else ""

    def __bool__(self) -> bool:
        return bool(self.marks) or self.of_everyone

    def page(self, source: Source, body: bytes) -> bytes:
        """The same bytes, if there is nobody to take out."""
        if not (self and body):
            return body
        document, records = source.stored_records(body)
        emails, is_changed = self._emails_in(body), False
        theirs = {id(record) for record, _ in self._theirs(source, records, emails)}
        of_theirs, of_others = (_kept(source, is_erased) for is_erased in (True, False))
        for record in records if theirs or self.of_everyone else ():
            if id(record) in theirs or self.of_everyone:
                pruned = _pruned(record, of_theirs if id(record) in theirs else of_others)
                is_changed |= pruned != record
                record.update(pruned)
        return _encoded(document, emails) if is_changed or emails else body

    def people_in(self, source: Source, body: bytes) -> list[Person]:
        """For each of their orders on the page, what it says of them."""
        records = source.stored_records(body)[1] if body else []
        return [person for _, person in self._theirs(source, records, self._emails_in(body))]

    def _theirs(
        self, source: Source, records: list[Any], emails: set[str]
    ) -> Iterator[tuple[Any, Person]]:
        keys = ("order_id", "customer.customer_id", "customer.email")
        columns = (source.mapper.fields[key].read(records).texts.to_pylist() for key in keys)
        for record, order_id, customer_id, email in zip(records, *columns, strict=True):
            email = folded(email or "")
            # A guest's address may be in a field that is not mapped.
            is_guest = not (customer_id or email) and emails
            if (
                order_id in self.order_ids
                or email in emails
                or (customer_id and self.marks and self.marker.customer(customer_id) in self.marks)
                or (is_guest and not emails.isdisjoint(_texts_in(record)))
            ):
                yield record, Person.of(email, customer_id, order_id)

    def _emails_in(self, body: bytes) -> set[str]:
        """Those of erased people, anywhere in the JSON."""
        texts = set(texts_with_an_at(body)) if self.marks else ()
        found = {email for text in texts for email in possible_in(text)}
        return {email for email in found if self.marker.email(email) in self.marks}


def is_money(field: Field) -> bool:
    """An extra field may hold anything about the person, unless it is an amount."""
    return not field.key.startswith("customer.") and not (
        field.is_extra and field.column.kind != "decimal"
    )


def _kept(source: Source, is_erased: bool) -> Paths:
    def is_kept(field: Field) -> bool:
        return (
            is_money(field) if is_erased else field.key not in ("customer.email", "customer.name")
        )

    return list(map(steps_of, (*source.mapper.paths_of(is_kept), *source.also_reads)))


def _texts_in(value: Any) -> Iterator[str]:
    if type(value) is str:
        yield folded(value)
    elif type(value) in (dict, list):
        for each in value.values() if type(value) is dict else value:
            yield from _texts_in(each)


def _pruned(value: Any, kept: Paths) -> Any:
    """Keys stay, with a null, so that nothing looks like drift."""
    if () in kept:
        return value
    if type(value) is dict and kept:
        return {k: _pruned(v, [p[1:] for p in kept if p[0] == k]) for k, v in value.items()}
    if type(value) is list and kept:
        return [
            _pruned(item, [path[1:] for path in kept if path[0] in ("[]", str(position))])
            for position, item in enumerate(value)
        ]
    return None


def _encoded(document: Any, emails: set[str]) -> bytes:
    addresses = Addresses(emails)

    def plain(value: Any) -> Any:
        if type(value) is dict:
            return {plain(key): plain(each) for key, each in value.items()}
        if type(value) is list:
            return list(map(plain, value))
        if type(value) is str:
            return storable(addresses.struck_from(value) if emails else value)
        return value

    return encode(plain(document))
