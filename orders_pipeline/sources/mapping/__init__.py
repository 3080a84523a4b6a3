"""Turn a page of a source's records into columns of text, under our names.

Every source goes this way. `entities` says what to read, `reading` reads one column, and
`values` one time or amount. Nothing is judged here: the stage step types and completes it.
"""

from collections.abc import Iterator
from dataclasses import dataclass, field
from datetime import datetime
from functools import cache
from itertools import chain
from typing import Any

from orders_pipeline import schema
from orders_pipeline.money import places_of
from orders_pipeline.settings.source import SourceSettings
from orders_pipeline.sources.mapping.entities import Entities, Entity
from orders_pipeline.sources.mapping.reading import Field, Reading, Texts, as_text, find, paths_of
from orders_pipeline.sources.mapping.values import parse_time
from orders_pipeline.sources.replies import ABSENT, column_at

Keys = dict[str, bool]  # each that was seen, such as `lines.sku`, and whether all parents had it
IDENTITY = ("order_id", "updated_at", "order_date")
MEANS_NO: tuple[Any, ...] = (ABSENT, None, "", "0", "false", [], {})


@dataclass
class Rows:
    records: list[int]  # for each row, the position of its record on the page
    columns: dict[str, Texts] = field(default_factory=dict)


@dataclass
class Mapped:
    rows: dict[str, Rows] = field(default_factory=dict)  # by kind of staged file
    faults: dict[int, str] = field(default_factory=dict)  # by record
    keys: Keys = field(default_factory=dict)
    places: list[int] = field(default_factory=list)  # of each record's currency


def every(entity: Entity) -> Iterator[Entity]:
    yield entity
    for child in entity.children:
        yield from every(child)


class Mapper:
    def __init__(self, settings: SourceSettings) -> None:
        self.settings = settings
        self.orders, self.products = Entities(settings).orders(), Entities(settings).products()
        self.fields = {f.key: f for entity in every(self.orders) for f in entity.fields}
        self._statuses = {theirs.lower(): ours for theirs, ours in settings.statuses.items()}
        self._places = {code.upper(): n for code, n in settings.currency_places.items()}

    def ids(self, records: list[Any]) -> Texts:
        return [text or None for text in self.fields["order_id"].read(records).texts]

    def times(self, records: list[Any]) -> list[tuple[datetime | None, datetime | None]]:
        """When each was updated, and when it was placed."""
        updated, placed = (
            [parse_time(text or "") for text in self.fields[name].read(records).texts]
            for name in ("updated_at", "order_date")
        )
        is_known = self.fields["updated_at"].rule.places
        return list(zip(updated if is_known else placed, placed, strict=True))

    @property
    def identity_paths(self) -> list[str]:
        """All that `ids` and `times` read."""
        places = (place for name in IDENTITY for place in self.fields[name].rule.places)
        return [path for place in places for path in paths_of(place)]

    def source_path(self, key: str) -> str:
        """Where the source keeps a field that we know as `tax`, `customer.name` or `lines.sku`."""
        lists = {entity.key: entity.items.path for entity in every(self.orders) if entity.items}
        if key in lists:
            return lists[key]
        found = self.fields.get("customer.customer_id" if key == "customer" else key)
        if not found or found.is_native:
            return key
        parent = lists.get(key.rpartition(".")[0])
        return f"{parent}[].{found.rule.where}" if parent else found.rule.where or key

    @property
    def promised_amounts(self) -> list[str]:
        """What is mapped, and would silently count as zero if its path matched nothing."""
        amounts = [c.name for c in schema.ORDER if c.kind == "decimal"]
        lists = [name for name in ("lines", "refunds") if getattr(self.settings, name)]
        return [name for name in amounts if name in self.settings.fields] + lists

    def map_orders(self, records: list[Any]) -> Mapped:
        currencies = self.fields["currency"].read(records).texts
        places = {c: self._places.get((c or "").upper(), places_of(c)) for c in set(currencies)}
        page = Mapped(places=[places[currency] for currency in currencies])
        _read(self.orders, records, Rows(list(range(len(records)))), page)
        columns, status = page.rows["orders"].columns, cache(self._status)
        columns["status"] = [text and status(text) for text in columns["status"]]
        self._note_customers(records, page)
        return page

    def map_products(self, records: list[Any]) -> Mapped:
        page = Mapped()
        _read(self.products, records, Rows(list(range(len(records)))), page)
        return page

    def _status(self, theirs: str) -> str:
        status = theirs.strip().lower()
        if status not in (*self._statuses, "", *schema.STATUSES, *schema.SPELLINGS):
            return self._statuses.get("*", status)
        return self._statuses.get(status) or schema.SPELLINGS.get(status, status)

    def _note_customers(self, records: list[Any], page: Mapped) -> None:
        """A guest has no details, and says nothing of which keys a customer has."""
        columns, customer_id = page.rows["orders"].columns, self.fields["customer.customer_id"]
        given = {key: page.keys.pop(key) for key in list(page.keys) if key.startswith("customer.")}
        if customer_id.is_native:
            customers = column_at("customer", records)
            for row, customer in enumerate(customers):
                if type(customer) is not dict and customer is not None and customer is not ABSENT:
                    page.faults.setdefault(row, "customer is not made of JSON objects")
            page.keys |= _keys_of([c for c in customers if type(c) is dict], "customer.")
            given = {key: seen for key, seen in given.items() if not self.fields[key].is_native}
        elif customer_id.key in given:
            page.keys["customer"] = given[customer_id.key]
            for name in ("email", "name", "country"):
                pairs = zip(columns["customer_id"], columns[name], strict=True)
                columns[name] = [id_ and text for id_, text in pairs]
        page.keys |= given if any(columns["customer_id"]) else {}


def _keys_of(objects: list[Any], prefix: str) -> Keys:
    shapes = [set(keys) for keys in set(map(tuple, objects))]
    return {prefix + key: all(key in shape for shape in shapes) for key in set().union(*shapes)}


def _read(entity: Entity, objects: list[Any], rows: Rows, page: Mapped) -> None:
    page.rows[entity.kind] = rows
    if set(map(type, objects)) - {dict}:
        for record, one in zip(rows.records, objects, strict=True):
            if type(one) is not dict:
                page.faults.setdefault(
                    record, f"{entity.key or 'the record'} is not made of JSON objects"
                )
        objects = [one if type(one) is dict else {} for one in objects]
    if entity.is_native and entity.kind in ("orders", "order_lines"):
        page.keys |= _keys_of(objects, entity.key and f"{entity.key}.")

    places = cache(lambda: [page.places[record] for record in rows.records])
    for each in entity.fields:
        reading = each.read(objects, places)
        rows.columns[each.column.name] = reading.texts
        _note(each, reading, rows, page)
    if entity.numbered:
        _number(rows, entity.numbered.name)
    for child in entity.children:
        _read(child, *_items(child, entity, objects, rows, page), page)


def _note(each: Field, reading: Reading, rows: Rows, page: Mapped) -> None:
    for row in reading.nested:
        fault = f"{each.key} is a list or an object, not a single value"
        page.faults.setdefault(rows.records[row], fault)
    if len(reading.absent) < len(rows.records) and not each.key.startswith("refunds."):
        page.keys[each.key] = not reading.absent


def _number(rows: Rows, name: str) -> None:
    ids, position = rows.columns[name], 0
    for row, record in enumerate(rows.records if None in ids else ()):
        position = position + 1 if row and rows.records[row - 1] == record else 1
        if ids[row] is None:
            ids[row] = str(position)


def _items(
    entity: Entity, parent: Entity, objects: list[Any], above: Rows, page: Mapped
) -> tuple[list[Any], Rows]:
    """The objects in every parent's list, end to end."""
    if not entity.items:
        return [], Rows([], {parent.numbered.name: []} if parent.numbered else {})
    lists = column_at(entity.items.path, objects)
    absent = 0
    if set(map(type, lists)) - {list}:
        absent = 0 if entity.items.optional else lists.count(ABSENT)
        for record, value in zip(above.records, lists, strict=True):
            if type(value) is not list and value is not None and value is not ABSENT:
                page.faults.setdefault(record, f"{entity.key} is not a list")
        lists = [value if type(value) is list else [] for value in lists]
    if absent < len(lists) and not parent.key:
        page.keys[entity.key] = not absent

    items = list(chain.from_iterable(lists))
    parents = [row for row, some in enumerate(lists) for _ in some]
    if entity.items.skip_if:
        marks = find(entity.items.skip_if, items)
        kept = [row for row, mark in enumerate(marks) if as_text(mark) in MEANS_NO]
        items, parents = [items[row] for row in kept], [parents[row] for row in kept]
    if not parent.numbered:
        return items, Rows(parents)
    ids = above.columns[parent.numbered.name]
    records = [above.records[row] for row in parents]
    return items, Rows(records, {parent.numbered.name: [ids[row] for row in parents]})
