"""Decide what a period's sales are, what they rest on, and what they may be compared with.

The morning summary and the dashboard's first cards use this. `page.js` has the same two steps,
`figure` and `change`, for the period that a reader chooses.
"""

from collections import Counter, defaultdict
from collections.abc import Collection, Sequence
from dataclasses import dataclass
from datetime import date, timedelta
from decimal import Decimal

from orders_pipeline.core.days import span
from orders_pipeline.core.plural import counted
from orders_pipeline.core.settings import Settings
from orders_pipeline.steps.services import Services
from orders_pipeline.storage.ledger import Days, DayState, totals
from orders_pipeline.storage.ledger.day_state import Status
from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.base import Row
from orders_pipeline.storage.warehouse.survey import survey

WEEK, YEAR = timedelta(weeks=1), timedelta(weeks=52)  # so that weekdays meet weekdays
VERIFIED, INCOMPLETE = "verified", "incomplete"
STATES = {
    VERIFIED: "passed every blocking check",
    INCOMPLETE: "some orders wait in quarantine",
    Status.BLOCKED: "stopped by a check",
    Status.DAMAGED: "not as it was published",
    Status.MISSING: "not loaded",
}
# A book is the rows that can be added up: those of one currency, or all of them once converted.
CONVERTED = "converted"
MEASURES = (
    *("orders", "gross_sales", "discounts", "returns", "net_sales"),
    *("tax", "shipping", "other", "total_sales"),
)
# A credit note is an order of negative amounts. Here it is a return, and no order.
SALES = """select
    day, {book} as book, {sold_in} as sold_in, billing_country, shipping_country, channel,
    max({rate}) as rate,
    sum(case when is_credit then 0 else orders end) as orders,
    sum(case when is_credit then 0 else gross_sales end) as gross_sales,
    sum(case when is_credit then 0 else discounts end) as discounts,
    sum(case when is_credit then -net_sales else returns end) as returns,
    sum(net_sales) as net_sales, sum(tax) as tax, sum(shipping) as shipping, sum(other) as other,
    sum(total_sales) as total_sales
from (
    select *, orders = 1 and total_sales + returns < 0 as is_credit
    from {reporting}.{view} where {wanted}
) as sales
group by day, currency, {sold_in}, billing_country, shipping_country, channel"""
AS_SOLD = {"view": "sales", "book": "currency", "sold_in": "currency", "rate": "1"}
AS_CONVERTED = {
    "view": "converted_sales",
    "book": f"cast('{CONVERTED}' as varchar(16))",
    "sold_in": "original_currency",
    "rate": "rate",
}


@dataclass(frozen=True)
class Shop:
    settings: Settings
    days: Days
    states: dict[date, str]  # of each day that the shop owes, and of no other
    sales: dict[date, list[Row]]

    @property
    def name(self) -> str:
        return self.settings.shop

    def has(self, book: str) -> bool:
        """Say whether it belongs in that book. One with no sales yet could belong in any."""
        rows = (row for rows in self.sales.values() for row in rows)
        return not self.sales or any(row["book"] == book for row in rows)


@dataclass(frozen=True)
class Figure:
    sums: dict[str, Decimal] | None  # None if a rate is missing, or if zero would be a guess
    marks: list[str]  # such as "2 days blocked"


@dataclass(frozen=True)
class Change:
    growth: str = ""  # a signed percentage
    why_not: str = ""


@dataclass(frozen=True)
class View:
    """A view is one book of one shop, or of several shops together."""

    book: str
    currency: str
    shops: Sequence[Shop]

    def figure(self, first: date, last: date) -> Figure:
        days, rows, marks = span(first, last), [], []
        for shop in self.shops:
            rows += [r for day in days for r in shop.sales.get(day, ()) if r["book"] == self.book]
            states = Counter(shop.states.get(day) for day in days)
            where = f" in {shop.name}" if len(self.shops) > 1 else ""
            marks += [
                f"{counted(states[state], 'day')} {state}{where}"
                for state in STATES
                if states[state] and state != VERIFIED
            ]
        lacking = sorted({row["sold_in"] for row in rows if row["rate"] is None})
        marks += [f"no rate for {currency}" for currency in lacking]
        if lacking or (marks and not rows):
            return Figure(None, marks)
        return Figure({m: sum((row[m] for row in rows), Decimal(0)) for m in MEASURES}, marks)

    def change(self, first: date, last: date, back: timedelta) -> Change:
        """Compare total sales with those of `back` earlier, if the two periods are alike."""
        now, then = self.figure(first, last), self.figure(first - back, last - back)
        if now.marks or not now.sums:
            return Change(why_not="this period is not whole")
        if then.marks or not then.sums:
            return Change(why_not=f"it has {', '.join(then.marks)}")
        for shop in self.shops:
            if any((d in shop.states) != (d - back in shop.states) for d in span(first, last)):
                who = shop.name if len(self.shops) > 1 else "the shop"
                return Change(why_not=f"the days of {who} do not cover both")
        before = then.sums["total_sales"]
        if before <= 0:
            return Change(why_not="its total is not above zero")
        return Change(f"{(now.sums['total_sales'] - before) / before:+.1%}")

    def changes(self, first: date, last: date) -> dict[str, Change]:
        earlier = {"last week": WEEK, "last year": YEAR}
        return {name: self.change(first, last, back) for name, back in earlier.items()}


def views(shops: Sequence[Shop], reporting: str | None, day: date | None = None) -> list[View]:
    """Return a view for each currency that was sold in, on that day or ever, most orders first.

    One in the reporting currency comes before them, unless nothing was sold in any other.
    """
    orders: Counter[str] = Counter()
    for shop in shops:
        for rows in [shop.sales.get(day, [])] if day else shop.sales.values():
            for row in rows:
                if row["book"] != CONVERTED:
                    orders[row["book"]] += row["orders"]
    currencies = sorted(orders, key=lambda currency: (-orders[currency], currency))
    found = [View(c, c, [shop for shop in shops if shop.has(c)]) for c in currencies]
    if reporting and set(currencies) - {reporting}:
        found.insert(0, View(CONVERTED, reporting, shops))
    return found


def read_shop(
    services: Services, db: Session, days: Days, due: date, only: Collection[date] | None = None
) -> Shop:
    """Read a shop's sales, on all days or `only` some, and the state of its days up to `due`."""
    settings, sales, damaged = services.settings, defaultdict(list), set[date]()
    if days.published:
        wanted = db.sql("day in {days}", days=set(only)) if only else Sql("true")
        rows = db.rows(SALES, wanted=wanted, **{k: Sql(v) for k, v in AS_SOLD.items()})
        if currency := settings.reporting.currency:
            rows += _converted(db, wanted, currency, rows)
        for row in rows:
            sales[row["day"]].append(row)
        if survey(services.warehouse, db).has_digests:
            damaged = set(totals.compare(db, services.tables, only)[1])
    states = {day: _state(days[day], day in damaged) for day in _owed(settings, days, due)}
    return Shop(settings, days, states, dict(sales))


def _converted(db: Session, wanted: Sql, currency: str, as_sold: list[Row]) -> list[Row]:
    """Return the sales in that currency, with no rate where the view does not convert them to it.

    Until the next run, the view is built for the reporting currency that was set before, or none.
    What was sold in that currency needs no second reading.
    """
    own = [row | {"book": CONVERTED} for row in as_sold if row["sold_in"] == currency]
    unrated = [r | {"book": CONVERTED, "rate": None} for r in as_sold if r["sold_in"] != currency]
    if not unrated:
        return own
    foreign = "{wanted} and currency = {currency} and original_currency <> {currency}"
    wanted = db.sql(foreign, wanted=wanted, currency=currency)
    rated = db.rows(SALES, wanted=wanted, **{k: Sql(v) for k, v in AS_CONVERTED.items()})
    return own + (rated or unrated)


def _owed(settings: Settings, days: Days, due: date) -> list[date]:
    """Return the days from the shop's start. They end with its history, if that is all it has."""
    known = days.loaded | days.blocked
    has_ended = settings.has_only_history and known
    return span(min([settings.start_date, *known]), max(known if has_ended else [due, *known]))


def _state(day: DayState, differs_from_the_ledger: bool) -> str:
    if day.status != Status.PUBLISHED:
        return day.status
    if differs_from_the_ledger:
        return Status.DAMAGED
    return INCOMPLETE if day.unresolved else VERIFIED
