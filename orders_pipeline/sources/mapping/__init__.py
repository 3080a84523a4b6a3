"""Turn a page of a source's records into columns of text, under our names.

Every source goes this way. `entities` says what to read, `reading` reads one column, and
`values` one time or amount. Nothing is judged here: the stage step types and completes it.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import datetime
from itertools import accumulate, chain, compress
from types import NoneType
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline import rules, schema
from orders_pipeline.money import places_of
from orders_pipeline.settings.source import SourceSettings
from orders_pipeline.sources.mapping.entities import Entities, Entity
from orders_pipeline.sources.mapping.reading import (
    NULL,
    TEXT,
    Field,
    Reading,
    for_each_distinct,
    paths_of,
    unmarked,
)
from orders_pipeline.sources.mapping.values import parse_time
from orders_pipeline.sources.replies import (
    ABSENT,
    Absent,
    Skimmed,
    Transposed,
    column_at,
    flattened,
    transposed,
)

Keys = dict[str, bool]  # each that was seen, such as `lines.sku`, and whether all parents had it
OBJECT = (dict, Skimmed)
MOST_NEW_KEYS = 200
IDENTITY = ("order_id", "updated_at", "order_date")


@dataclass
class Rows:
    records: pa.Array  # for each row, the position of its record on the page
    columns: dict[str, pa.Array] = field(default_factory=dict)

    def record(self, row: int) -> int:
        return int(self.records[row].as_py())


@dataclass
class Mapped:
    rows: dict[str, Rows] = field(default_factory=dict)  # by kind of staged file
    faults: dict[int, str] = field(default_factory=dict)  # by record
    partial: dict[int, str] = field(default_factory=dict)  # the sums with a null term, by record
    keys: Keys = field(default_factory=dict)
    places: pa.Array | None = None  # of each record's currency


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
        self._undeclared: frozenset[str] = frozenset()  # the paths of other keys that were seen

    def ids(self, records: list[Any]) -> list[str | None]:
        return [text or None for text in self.fields["order_id"].read(records).texts.to_pylist()]

    def times(self, records: list[Any]) -> list[tuple[datetime | None, datetime | None]]:
        """When each was updated, and when it was placed."""
        updated, placed = (
            [parse_time(text or "") for text in self.fields[name].read(records).texts.to_pylist()]
            for name in ("updated_at", "order_date")
        )
        is_known = self.fields["updated_at"].rule.places
        return list(zip(updated if is_known else placed, placed, strict=True))

    @property
    def identity_paths(self) -> list[str]:
        """All that `ids` and `times` read."""
        places = (place for name in IDENTITY for place in self.fields[name].rule.places)
        return [path for place in places for path in paths_of(place)]

    @property
    def paths(self) -> list[str]:
        """All that `map_orders` reads."""
        return [*self.paths_of(lambda _: True), *self._undeclared]

    def paths_of(self, is_wanted: Callable[[Field], bool]) -> list[str]:
        return _paths(self.orders, is_wanted)

    @property
    def watched(self) -> dict[str, str]:
        """The objects in which a new key is news, by path, each with our prefix for its keys."""
        if not self.orders.is_native:
            return {}
        return {"": "", "customer.": "customer.", f"{self.source_path('lines')}[].": "lines."}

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

    @property
    def promised_of_refunds(self) -> list[str]:
        """Likewise, in a batch that has any."""
        return [
            key
            for key, each in self.fields.items()
            if key.startswith("refunds.") and not (each.is_native or each.may_be_absent)
        ]

    def map_orders(self, records: list[Any]) -> Mapped:
        page, records = Mapped(), transposed(records)
        if any(each.rule.minor_units for each in self.fields.values()):
            currencies = self.fields["currency"].read(records).texts.fill_null("")
            page.places = for_each_distinct(currencies, self._places_of)
        _read(self.orders, records, Rows(pa.arange(0, len(records))), page)
        columns = page.rows["orders"].columns
        columns["status"] = for_each_distinct(columns["status"], self.status)
        self._note_customers(records, page)
        self._note_undeclared(records, page)
        return page

    def map_products(self, records: list[Any]) -> Mapped:
        page = Mapped()
        _read(self.products, records, Rows(pa.arange(0, len(records))), page)
        return page

    def _places_of(self, currency: str) -> str:
        return str(self._places.get(currency.upper(), places_of(currency)))

    def status(self, theirs: str) -> str:
        status = theirs.strip().lower()
        if status not in (*self._statuses, "", *schema.STATUSES, *schema.SPELLINGS):
            return self._statuses.get("*", status)
        return self._statuses.get(status) or schema.SPELLINGS.get(status, status)

    def _note_customers(self, records: list[Any], page: Mapped) -> None:
        """A guest has no details, and says nothing of which keys a customer has."""
        columns, customer_id = page.rows["orders"].columns, self.fields["customer.customer_id"]
        given = {key: page.keys.pop(key) for key in list(page.keys) if key.startswith("customer.")}
        if customer_id.is_native:
            for row in _rows_without(OBJECT, column_at("customer", records)):
                page.faults.setdefault(row, "customer is not made of JSON objects")
            page.keys |= _presence(["customer"], records)
            given = {key: seen for key, seen in given.items() if not self.fields[key].is_native}
        elif customer_id.key in given:
            page.keys["customer"] = given[customer_id.key]
            for name in ("email", "name", "country"):
                columns[name] = pc.if_else(columns["customer_id"].is_valid(), columns[name], NULL)
        if columns["customer_id"].null_count < len(records):
            page.keys |= given

    def _note_undeclared(self, records: list[Any], page: Mapped) -> None:
        """A page with a new key is not skimmed. The pages after it are, with that key."""
        is_skimmed = isinstance(next(filter(None, records), None), Skimmed)
        for path, prefix in self.watched.items():
            if is_skimmed and not self._other_names(path):
                continue
            found = column_at(path.removesuffix("[]."), records)
            objects = [*filter(None, flattened(found) if "[]" in path else found)]
            if not is_skimmed:
                keys = set().union(*(one for one in objects if type(one) is dict))
                new = {path + key for key in keys - {"customer", "lines", "refunds"}}
                room = MOST_NEW_KEYS - len(self._undeclared)
                self._undeclared |= set(sorted(new - {*self.paths})[:room])
            page.keys |= _presence(self._other_names(path), objects, prefix)

    def _other_names(self, path: str) -> list[str]:
        """The keys of the objects at that path, whose presence reading them has not noted."""
        wanted = self._undeclared if path != "customer." else self.paths
        names = {each.removeprefix(path) for each in wanted if each.startswith(path)}
        return [name for name in names if "." not in name]


def _paths(entity: Entity, is_wanted: Callable[[Field], bool]) -> list[str]:
    places = [place for each in entity.fields if is_wanted(each) for place in each.rule.places]
    places += [entity.items.skip_if] if entity.items and entity.items.skip_if else []
    paths = [path for place in places for path in paths_of(place)]
    paths += [path for child in entity.children if child.items for path in _paths(child, is_wanted)]
    return [f"{entity.items.path}[].{path}" for path in paths or ["id"]] if entity.items else paths


def _presence(names: list[str], objects: list[Any], prefix: str = "") -> Keys:
    absent = {name: column_at(name, objects).count(ABSENT) for name in names}
    return {prefix + name: not count for name, count in absent.items() if count < len(objects)}


def _rows_without(kinds: tuple[type, ...], values: list[Any]) -> list[int]:
    """Those that hold a value of any other kind."""
    odd = {
        each for each in set(map(type, values)) if not issubclass(each, (*kinds, Absent, NoneType))
    }
    return [row for row, value in enumerate(values) if type(value) in odd] if odd else []


def _read(entity: Entity, objects: list[Any], rows: Rows, page: Mapped) -> None:
    page.rows[entity.kind] = rows
    objects = transposed(objects)
    if not isinstance(objects, Transposed) and not all(isinstance(o, OBJECT) for o in objects):
        fault = f"{entity.key or 'the record'} is not made of JSON objects"
        for row in (row for row, one in enumerate(objects) if not isinstance(one, OBJECT)):
            page.faults.setdefault(rows.record(row), fault)
        objects = [one if isinstance(one, OBJECT) else ABSENT for one in objects]

    places = None if page.places is None else page.places.take(rows.records)
    for each in entity.fields:
        reading = each.read(objects, places)
        rows.columns[each.column.name] = reading.texts
        _note(each, reading, rows, page)
    if entity.numbered and rows.columns[entity.numbered.name].null_count:
        ids = rows.columns[entity.numbered.name]
        rows.columns[entity.numbered.name] = pc.coalesce(ids, _positions(rows))
    for child in entity.children:
        if any(lists := _lists(child, entity, objects, rows, page)):
            _read(child, *_items(child, entity, lists, rows), page)


def _note(each: Field, reading: Reading, rows: Rows, page: Mapped) -> None:
    for row in reading.nested:
        fault = f"{each.key} is a list or an object, not a single value"
        page.faults.setdefault(rows.record(row), fault)
    for row in reading.partial if each.key in rules.ORDER_AMOUNTS else ():
        page.partial[row] = f"{page.partial.get(row, '')} {each.key}"
    is_optional = each.is_native and each.key.startswith("refunds.")
    if reading.absent < len(rows.records) and not is_optional:
        page.keys[each.key] = not reading.absent


def _positions(rows: Rows) -> pa.Array:
    """Of each row among those of its record, from 1."""
    first_of_its_record = pc.index_in(rows.records, value_set=rows.records)
    return pc.subtract(pa.arange(1, len(rows.records) + 1), first_of_its_record).cast(TEXT)


def _lists(
    entity: Entity, parent: Entity, objects: list[Any], above: Rows, page: Mapped
) -> list[Any]:
    """Each parent's list of the entity's objects."""
    lists = column_at(entity.items.path, objects) if entity.items else []
    for row in _rows_without((list,), lists):
        page.faults.setdefault(above.record(row), f"{entity.key} is not a list")
    absent = 0 if entity.items and entity.items.optional else lists.count(ABSENT)
    if absent < len(lists) and not parent.key:
        page.keys[entity.key] = not absent
    return [value if type(value) is list else () for value in lists]


def _items(entity: Entity, parent: Entity, lists: list[Any], above: Rows) -> tuple[list[Any], Rows]:
    """The objects of those lists, end to end."""
    items = list(chain.from_iterable(lists))
    offsets = pa.array([0, *accumulate(map(len, lists))], pa.int32())
    parents = pc.list_parent_indices(pa.ListArray.from_arrays(offsets, pa.nulls(len(items))))
    if entity.items and entity.items.skip_if:
        is_kept = unmarked(entity.items.skip_if, items)
        items, parents = (
            list(compress(items, is_kept)),
            parents.filter(pa.array(is_kept, pa.bool_())),
        )
    rows = Rows(above.records.take(parents))
    if parent.numbered:
        rows.columns[parent.numbered.name] = above.columns[parent.numbered.name].take(parents)
    return items, rows
