"""Turn a source's record into an order of the declared shape.

A value that cannot be converted passes through unchanged, for the stage step to judge.
"""

import html
from collections.abc import Callable
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from email.utils import parsedate_to_datetime
from typing import Any
from zoneinfo import ZoneInfo

from orders_pipeline import schema
from orders_pipeline.settings.source import CUSTOMER_FIELDS, FieldRule, SourceSettings
from orders_pipeline.sources import derive
from orders_pipeline.sources.derive import TOO_LARGE, ZERO
from orders_pipeline.sources.replies import ABSENT, reader

Read = Callable[[Any, int], Any]  # a record and its currency's decimal places
EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
# ISO 4217 currencies whose minor unit is not a hundredth.
_WHOLE = "BIF CLP DJF GNF ISK JPY KMF KRW PYG RWF UGX UYI VND VUV XAF XOF XPF"
_THOUSANDTHS = "BHD IQD JOD KWD LYD OMR TND"
MINOR_PLACES = {
    code: places
    for places, codes in ((0, _WHOLE), (3, _THOUSANDTHS), (4, "CLF UYW"))
    for code in codes.split()
}


def parse_time(value: Any, form: str | None, zone: ZoneInfo | None) -> datetime | None:
    try:
        if form in ("epoch", "epoch_ms"):
            microseconds = Decimal(value).scaleb(6 if form == "epoch" else 3)
            return EPOCH + timedelta(microseconds=float(microseconds))
        if form == "rfc2822":
            moment: datetime = parsedate_to_datetime(value)
        else:
            moment = datetime.strptime(value, form) if form else datetime.fromisoformat(value)
    except (ValueError, TypeError, ArithmeticError, AttributeError):
        return None
    if moment.tzinfo:
        return moment
    return moment.replace(tzinfo=zone) if zone else None


def _converter(rule: FieldRule, kind: schema.Kind, zone: ZoneInfo | None) -> Read:
    def amount(value: Any, places: int) -> Any:
        try:
            if type(value) is str:
                number = Decimal(value)
            else:
                number = sum((Decimal(v + "") for v in value if v not in (None, "")), ZERO)
            number = number.scaleb(-places) if rule.minor_units else number
            return (ZERO - number if rule.negate else number) if abs(number) < TOO_LARGE else value
        except (ArithmeticError, TypeError):
            return value

    def moment(value: Any, _: int) -> Any:
        parsed = parse_time(value, rule.format, zone)
        return parsed.isoformat() if parsed else value

    def text(value: Any, _: int) -> Any:
        if type(value) is list and all(v is None or type(v) is str for v in value):
            value = " ".join(filter(None, value)) or None
        return html.unescape(value) if rule.html and type(value) is str else value

    return {"decimal": amount, "timestamp": moment}.get(kind, text)


def _field(rule: FieldRule, kind: schema.Kind, zone: ZoneInfo | None) -> Read:
    paths = [path.strip() for path in rule.path.split(" + ")] if rule.path else []
    readers = [reader(path) for path in paths]
    parents = [reader(path.rpartition(".")[0]) for path in paths if "." in path]
    convert = _converter(rule, kind, zone)
    blanks = (None, "", rule.null_if)
    # A default is written in major units, whatever the source uses.
    default = None if rule.default is None else _converter(FieldRule(), kind, zone)(rule.default, 0)
    lenient = default is not None or rule.optional
    # Half an amount is worse than none. This text is no number, so its record is quarantined.
    incomplete = ABSENT if lenient or kind != "decimal" else f"no `{rule.path}`"

    def joined(record: Any) -> Any:
        values = [v for v in (read(record) for read in readers) if v is not ABSENT]
        if values and len(values) < len(readers) and incomplete is not ABSENT:
            return incomplete
        flat = [v for value in values for v in (value if type(value) is list else [value])]
        return flat if values else ABSENT

    find = readers[0] if len(readers) == 1 else joined

    def read(record: Any, places: int) -> Any:
        value = find(record)
        if value is not ABSENT:
            return default if value in blanks else convert(value, places)
        if lenient:
            return default
        return ABSENT if all(parent(record) is ABSENT for parent in parents) else incomplete

    return read


def _fields(
    rules: dict[str, FieldRule], columns: dict[str, schema.Column], zone: ZoneInfo | None
) -> dict[str, Read]:
    return {
        column.name: _field(rules[name], column.kind, zone)
        for name, column in columns.items()
        if name in rules
    }


def _apply(fields: dict[str, Read], record: Any, places: int) -> dict[str, Any]:
    return {name: v for name, read in fields.items() if (v := read(record, places)) is not ABSENT}


class Mapper:
    def __init__(self, settings: SourceSettings) -> None:
        zone = ZoneInfo(settings.timezone) if settings.timezone else None
        extras = {
            name: rule if rule.path or rule.default else rule.model_copy(update={"path": name})
            for name, rule in settings.extra_fields.items()
        }
        self.settings = settings
        self._statuses = {theirs.lower(): ours for theirs, ours in settings.statuses.items()}
        self.rules = settings.fields | extras
        # The Orders API already has our shape; there a rule only overrides one field.
        self._overlay = settings.kind == "orders_api"
        self.is_identity = self._overlay and not (self.rules or settings.lines or settings.statuses)
        self._order = _fields(self.rules, {c.name: c for c in settings.order_columns}, zone)
        # An amount that is not mapped is zero, unless it can be derived.
        zeros = {column.name: ZERO for column in schema.ORDER if column.default}
        blanks = zeros | dict.fromkeys(derive.OF_ORDERS)
        self._unmapped = {name: value for name, value in blanks.items() if name not in self._order}
        self._customer = _fields(self.rules, CUSTOMER_FIELDS, zone)
        self._lines = reader(settings.lines.path) if settings.lines else None
        line_rules = settings.lines.fields if settings.lines else {}
        self._line = _fields(line_rules, {c.name: c for c in schema.LINE}, zone)
        product_rules = settings.catalogue.fields if settings.catalogue else {}
        self._product = _fields(product_rules, {c.name: c for c in schema.PRODUCT}, zone)

    def _value(self, name: str, record: Any) -> Any:
        if name in self._order:
            return self._order[name](record, 0)
        return record.get(name) if self._overlay and type(record) is dict else None

    def order_id(self, record: Any) -> str | None:
        value = self._value("order_id", record)
        return value if type(value) is str and value else None

    def times(self, record: Any) -> tuple[datetime | None, datetime | None]:
        created = parse_time(self._value("order_date", record), None, None)
        if not self._overlay and "updated_at" not in self._order:
            return created, created
        return parse_time(self._value("updated_at", record), None, None), created

    def source_path(self, field: str) -> str:
        """Where the source keeps a field that we know as `tax`, `customer.name` or `lines.sku`."""
        parent, _, name = field.rpartition(".")
        if self.settings.lines and "lines" in (parent, name):
            rule = self.settings.lines.fields.get(name)
            return self.settings.lines.path + (f"[].{rule.path}" if rule else "")
        if "customer" in (parent, name):
            name = f"customer_{name.removeprefix('customer_')}" if parent else "customer_id"
        return (self.rules[name].path if name in self.rules else None) or field

    @property
    def promised_amounts(self) -> list[str]:
        """What is mapped, and would silently count as zero if its path matched nothing."""
        amounts = [c.name for c in schema.ORDER if c.kind == "decimal" and c.name in self.rules]
        return amounts + ["lines"] * bool(self._lines)

    def product(self, record: Any) -> Any:
        return _apply(self._product, record, 0) if self._product else record

    def order(self, record: Any) -> Any:
        if self.is_identity or type(record) is not dict:
            return record
        currency = self._value("currency", record)
        currency = currency.upper() if type(currency) is str else None
        places = MINOR_PLACES.get(currency or "", 2)
        order = (record if self._overlay else {}) | derive.rounded(
            _apply(self._order, record, places)
        )
        if currency:
            order["currency"] = currency
        if type(status := order.get("status")) in (str, bool):
            order["status"] = self._status(str(status))
        customer = _apply(self._customer, record, places)
        if "customer_id" in customer:
            order["customer"] = customer if customer["customer_id"] else None
        if self._lines and (lines := self._lines(record)) is not ABSENT:
            order["lines"] = self._map_lines(lines, places) if type(lines) is list else lines
        if not self._overlay:
            order = self._unmapped | order
        return order

    def _status(self, theirs: str) -> str:
        status = theirs.strip().lower()
        if status in self._statuses or status in ("", *schema.STATUSES, *schema.SPELLINGS):
            return self._statuses.get(status, status)
        return self._statuses.get("*", status)

    def complete(self, order: dict[str, Any]) -> dict[str, Any]:
        """Takes a mapped order whose `lines` is a list."""
        return derive.complete(
            order, has_lines=self.settings.has_lines, is_mapped=not self._overlay
        )

    def _map_lines(self, records: list[Any], places: int) -> list[Any]:
        unmapped = {name: None for name in derive.OF_LINES if name not in self._line}
        return [unmapped | _apply(self._line, record, places) for record in records]
