"""Look for evidence that a history is incomplete or misread. Any guess could be a wrong number.

An API gives a count, and a file does not. Each refusal names the setting that decides it.
"""

from collections import defaultdict
from collections.abc import Iterator
from datetime import date, datetime, timedelta
from itertools import pairwise
from pathlib import Path

from orders_pipeline.history.grouping import LINE_VALUE, MAY_BE_RATES, amounts_of_orders, number
from orders_pipeline.history.rows import Rows
from orders_pipeline.money import CURRENCIES_BY_SYMBOL
from orders_pipeline.settings.history import column_name
from orders_pipeline.sources.mapping.reading import Field
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row, quote

FIELDS = "source.history.fields"
SHORTEST_GAP = 5  # whole days without an order
DOUBLED_IN_A_ROW = 3  # orders; fewer may each have the same item twice
WITNESSES_PER_EXCEPTION = 20
OFTEN_NEGATIVE = ("discount", "refunded", "lines.line_discount")


class Validation:
    """Its table `orders` has a row for each order and sheet, as sql/orders.sql gives it."""

    def __init__(self, db: Session, rows: Rows) -> None:
        self._db, self._rows, self._options = db, rows, rows.map.options
        self._fields = {field.key: field for field in rows.fields}
        self._mixed_signs: list[str] = []

    def negative_amounts(self, files: Path) -> list[str]:
        """Return the deductions that are written with a minus. A credit note's say nothing."""
        found = []
        for field in (self._fields[key] for key in OFTEN_NEGATIVE if key in self._fields):
            if "negate" in field.rule.model_fields_set:
                continue
            amount = number(field.key)
            ((lowest, highest),) = self._db.tuples(
                f"""select coalesce(min({amount}), 0), coalesce(max({amount}), 0)
                from read_parquet({{files}}, hive_partitioning = 0)
                where coalesce({number("total")}, {LINE_VALUE}, {number("subtotal")}, 0) >= 0""",
                files=files,
            )
            if lowest < 0 < highest:
                self._mixed_signs.append(
                    f"{self._column(field)} has both signs, from {lowest:g} to {highest:g}; set "
                    f"{self._rule(field, 'negate: true')} if a minus takes money off, or else false"
                )
            elif lowest < 0:
                found.append(field.key)
        return found

    def note_share(self) -> None:
        """Keep what the checks need of the table `share`."""
        kept = """select columns('^_(row|last_row|[^r].*|rows_.*)$'), order_id, status, currency,
            updated_at, refunded, discount, total from share"""
        self._db.run(f"create table if not exists orders as {kept} limit 0")
        self._db.run(f"insert into orders {kept}")

    def span(self) -> tuple[date, date, datetime]:
        """Return the first day, the last day, and when the last order was placed, in UTC."""
        query = "select min(_day), max(_day), cast(max(_placed_at) as timestamp) from orders"
        first_day, last_day, last_placed_at = self._db.tuples(query)[0]
        return first_day, last_day, last_placed_at

    def refusals(self) -> Iterator[str]:
        yield from self._unreadable_dates()
        yield from self._gaps()
        yield from self._differing_copies()
        yield from self._reused_ids()
        yield from self._repeated_orders()
        yield from self._contradicting_symbols()
        yield from self._mixed_signs
        yield from self._open_signs()
        yield from self._rates()
        yield from self._unread_percentages()
        yield from self._amounts_per_line()
        yield from self._two_kinds_of_discount()
        yield from self._refunds_without_an_amount()

    def _first(self, condition: str) -> list[Row]:
        """Return the first order that meets the condition, if any does."""
        query = f"""select * exclude (_placed_at) from orders where {condition}
            order by _row limit 1"""
        return self._db.rows(Sql(query))

    def _order(self, order: Row) -> str:
        return f"the order {(order['order_id'] or 'with no id')[:40]} in {self._sheet(order)}"

    def _sheet(self, order: Row, column: str = "_sheet") -> str:
        return str(self._rows.sheets[order[column]].name)

    def _column(self, field: Field) -> str:
        return f"the column {self._rows.as_written(field)}"

    def _rule(self, field: Field, option: str) -> str:
        return f"{FIELDS}.{field.column.name}: {{path: {self._rows.as_written(field)}, {option}}}"

    def _unreadable_dates(self) -> Iterator[str]:
        """Such a row belongs to no day, so no check would ever miss it."""
        for order in self._first("_has_odd_date or _day is null or year(_day) < 1971"):
            written = (order["_written_date"] or "")[:80]
            yield (
                f"{self._order(order)} has the date '{written}', which cannot be read; leave out "
                f"rows of sums or notes with source.history.skip_if, or give {FIELDS}.order_date "
                "a `format`"
            )

    def _gaps(self) -> Iterator[str]:
        """A gap between files is a missing file, unless the files have long gaps of their own."""
        files_on: dict[date, set[str]] = defaultdict(set)
        for sheet, day in self._db.tuples("select distinct _sheet, _day from orders"):
            if day:
                files_on[day].add(self._rows.sheets[sheet].file)
        gaps = {(a, b): (b - a).days - 1 for a, b in pairwise(sorted(files_on))}
        inside = (length for (a, b), length in gaps.items() if files_on[a] & files_on[b])
        longest = max(inside, default=0)
        for (a, b), length in gaps.items():
            is_closed = any(a < day < b for day in self._options.closed)
            if length >= SHORTEST_GAP and length > 2 * longest and not is_closed:
                first, last = a + timedelta(days=1), b - timedelta(days=1)
                yield (
                    f"no file has an order from {first} to {last}; add the file that is missing, "
                    f"or if the shop was closed, add {first} to source.history.closed"
                )

    def _differing_copies(self) -> Iterator[str]:
        for order in self._first("_is_copy and _differs_from_the_first"):
            yield (
                f"{self._order(order)} differs from its other rows in "
                f"{self._sheet(order, '_first_sheet')}, and no `updated_at` says which are newer; "
                "keep one version of it, with all of its rows together"
            )

    def _reused_ids(self) -> Iterator[str]:
        """Two versions are of one order only if they agree, within a day, on when it was placed."""
        reused = """order_id in (select order_id from orders group by order_id
            having max(_placed_at) > min(_placed_at) + interval 1 day)"""
        for order in self._first(reused):
            yield (
                f"{self._order(order)} has the id of an order that was placed at another time; if "
                f"the numbers start again, make the ids unique, as by {FIELDS}.order_id: ID + Year"
            )

    def _repeated_orders(self) -> Iterator[str]:
        """An order may have a line twice. It is a copy if the copies lie apart, or many adjoin."""
        if self._options.repeats == "keep":
            return
        in_a_row = f"""_row in (
            select _row from orders where _is_doubled
            window ahead as (
                order by _row rows between current row and {DOUBLED_IN_A_ROW - 1} following)
            qualify count(*) over ahead = {DOUBLED_IN_A_ROW}
                and sum(_last_row - _row + 1) over ahead >= max(_last_row) over ahead - _row + 1)"""
        for order in self._first(f"_is_doubled and (_has_copies_apart or {in_a_row})"):
            drop = "set source.history.repeats: drop"
            fix = "take the copies out" if self._options.repeats else drop
            yield (
                f"{self._order(order)} has each of its rows more than once; if exports were pasted "
                f"together, {fix}, and if all were sold, set source.history.repeats: keep"
            )

    def _contradicting_symbols(self) -> Iterator[str]:
        default = self._rows.map.fields["currency"].rule.default
        pairs = self._db.tuples(
            """select distinct unnest(string_split(_symbols, '')),
                upper(coalesce(currency, {default}))
            from orders where _symbols <> '' order by all""",
            default=default,
        )
        for symbol, currency in pairs:
            if currency and currency not in CURRENCIES_BY_SYMBOL[symbol]:
                yield (
                    f"some amounts in {currency[:40]} have the symbol {symbol}; set "
                    f"{FIELDS}.currency to a column that has each order's currency"
                )

    def _open_signs(self) -> Iterator[str]:
        quantity = self._fields.get("lines.quantity")
        if quantity and "negate" not in quantity.rule.model_fields_set:
            for order in self._first("_has_open_sign"):
                yield (
                    f"{self._order(order)} has a negative quantity on a line that adds to its "
                    f"total; if that is a return, give its amount a minus and map {FIELDS}.amount, "
                    f"and if it is a sale, set {self._rule(quantity, 'negate: false')}"
                )

    def _rates(self) -> Iterator[str]:
        """Look at the columns that are read only for their names, unless totals bear them out."""
        for field in (self._fields[key] for key in MAY_BE_RATES if key in self._fields):
            if field.column.name in self._options.given:
                continue
            ((largest, share, values, worths, adding_up),) = self._db.tuples(
                """select max(amount), median(amount / worth), count(distinct amount),
                    count(distinct worth), avg(cast(_adds_up as integer))
                from (select {column} as amount, _adds_up,
                    nullif(abs(coalesce(_goods, try_cast(total as double))), 0) as worth
                    from orders)
                where amount > 0 and worth is not null""",
                column=quote(f"_largest_{field.key}"),
            )
            if not values or adding_up > 0.5:
                continue
            if field.key == "tax":  # as money it would grow with the order, and be a fair share
                is_like_a_rate = (largest <= 1 and share < 0.02) or (values <= 3 and worths >= 6)
            else:
                is_like_a_rate = largest <= 1
            if is_like_a_rate:
                name, written = f"{FIELDS}.{field.column.name}", self._rows.as_written(field)
                yield (
                    f"{self._column(field)} is read for its name, but with values such as "
                    f"{largest:g} it looks like a rate; if it is money, set {name}: {written}, and "
                    f'if it is not, set {name}: {{default: "0"}}'
                )

    def _unread_percentages(self) -> Iterator[str]:
        """With no total, nothing else would show that a discount or a tax is missing."""
        for header in self._rows.unread if "total" not in self._fields else ():
            name = column_name(header).removesuffix("_percent")
            if name in ("discount", "tax") and name not in {*self._fields, *self._options.given}:
                yield (
                    f"the column {header} is a rate, and only money can be read; add a column with "
                    f"the amount or the total, or if the prices allow for it, set {FIELDS}.{name}: "
                    '{default: "0"}'
                )

    def _amounts_per_line(self) -> Iterator[str]:
        """An amount that several rows of an order have may be the order's, or each line's.

        An order bears witness that it is the order's if the amount is the same on lines of unequal
        value, or if the total adds up with it counted once.
        """
        is_witness = "_has_unequal_lines or _adds_up" if self._rows.has_lines else "true"
        for field in (field for field in amounts_of_orders(self._rows) if not field.rule.per):
            seen = quote(f"_rows_{field.key}")
            differs = f"list_min({seen}) <> list_max({seen})"
            ((differing, witnesses),) = self._db.tuples(
                Sql(f"""select count(*) filter ({differs}),
                count(*) filter (not {differs} and ({is_witness}))
                from orders where len({seen}) > 1""")
            )
            if witnesses > WITNESSES_PER_EXCEPTION * differing:
                continue
            for order in self._first(differs if differing else f"len({seen}) > 1"):
                amounts = " and ".join(f"{amount:g}" for amount in order[f"_rows_{field.key}"][:3])
                yield (
                    f"{self._order(order)} has {amounts} in {self._column(field)}; to add up its "
                    f"rows, set {self._rule(field, 'per: line')}, or to count it once, `per: order`"
                )

    def _two_kinds_of_discount(self) -> Iterator[str]:
        """An order's discount includes those of its lines, so it cannot be the smaller."""
        smaller = f"total is null and abs({number('discount')}) < abs(_line_discounts) - 0.015"
        for order in self._first(smaller):
            yield (
                f"{self._order(order)} has a discount that is less than its lines' discounts; map "
                f"{FIELDS}.total, or set {FIELDS}.discount to a column that includes them"
            )

    def _refunds_without_an_amount(self) -> Iterator[str]:
        # Shopify's export has every refund, so there a zero means what it says.
        is_zero = "false" if self._rows.map.is_shopify else f"{number('refunded')} = 0"
        lacks_it = f"refunded is null or ({is_zero} and coalesce({number('total')}, _goods) > 0)"
        for order in self._first(f"_status = 'refunded' and ({lacks_it})"):
            status = order["status"].lower()
            yield (
                f"{self._order(order)} is {status}, but has no amount in `refunded`; map that, or "
                "leave such orders out of sales with source.history.statuses: "
                f"{{{status}: cancelled}}"
            )
