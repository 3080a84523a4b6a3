"""Which of a history's columns are read, and for which of our fields."""

from collections.abc import Collection, Iterable

from orders_pipeline.history import shopify_export
from orders_pipeline.history.errors import Refused
from orders_pipeline.history.reading import Sheet
from orders_pipeline.settings import Settings
from orders_pipeline.settings.history import columns_of, with_plain_name
from orders_pipeline.sources.mapping import Mapper
from orders_pipeline.sources.mapping.reading import Field, paths_of

REQUIRED = ("order_date", "status", "currency")


def read_for(fields: Iterable[Field]) -> list[str]:
    return list(dict.fromkeys(name for field in fields for name in columns_of(field.rule)))


class ColumnMap:
    def __init__(self, settings: Settings, columns: Collection[str] | None = None) -> None:
        """`columns` are those that the history has, once that is known."""
        assert settings.source.history
        self.options = history = settings.source.history
        self.mapper = Mapper(settings.source.of_history_rows(settings.timezone, columns))
        self.is_shopify = history.format == "shopify_export"
        self.skip_if = history.skip_if and with_plain_name(history.skip_if)
        self.of_order = [*self.mapper.orders.fields]
        self.of_line = [*self.mapper.orders.children[0].fields]
        if self.is_shopify:
            self.of_order += shopify_export.OF_ORDER
            self.of_line += shopify_export.OF_LINE
        self.fields = {field.key: field for field in (*self.of_order, *self.of_line)}

    @property
    def _others(self) -> list[str]:
        """Return the columns that are read for no field."""
        of_format = shopify_export.COLUMNS if self.is_shopify else []
        return [*of_format, *(paths_of(self.skip_if) if self.skip_if else ())]

    @property
    def wanted(self) -> set[str]:
        """Return every column that may be read. An extra field may be under its own name."""
        extra = (field.column.name for field in self.fields.values() if field.is_extra)
        return {*read_for(self.fields.values()), *extra, *self._others}

    def read_in(self, sheet: Sheet) -> set[str]:
        """Return the columns that are read in this sheet, and refuse it if it lacks one."""
        names = sheet.columns

        def has(key: str) -> bool:
            rule = self.fields[key].rule
            return rule.default is not None or not {*columns_of(rule)}.isdisjoint(names)

        def lacking(column: str, fix: str) -> Refused:
            listed = ", ".join(filter(None, sheet.headers))[:600]
            fix += "; or if this page has no orders, delete it" if sheet.kind == "workbook" else ""
            return Refused(f"{sheet.name} has no column {column}{fix}. Its columns are {listed}")

        needed = {f.key: columns_of(f.rule) for f in self.fields.values() if not f.may_be_absent}
        needed["skip_if"] = paths_of(self.skip_if) if self.skip_if else []
        for key, columns in needed.items():
            if absent := [name for name in columns if name not in names]:
                raise lacking(absent[0], f", for {key}")
        if {*columns_of(self.fields["order_id"].rule)}.isdisjoint(names):  # no default will do
            raise lacking("order_id", "; set source.history.fields.order_id to its column")
        has_lines = has("lines.amount") or (has("lines.quantity") and has("lines.unit_price"))
        for key in (*REQUIRED, *([] if has_lines or has("subtotal") else ["total"])):
            if not has(key):
                fix = f"; set source.history.fields.{key} to its column, or to {{default: …}}"
                raise lacking(key, fix)

        of_lines_only = {*read_for(self.of_line)} - {*read_for(self.of_order), *self._others}
        read = (self.wanted if has_lines else self.wanted - of_lines_only) & {*names}
        for name in (name for name in sorted(read) if names.count(name) > 1):
            raise Refused(f"{sheet.name} has two columns named {name}; rename one")
        return read
