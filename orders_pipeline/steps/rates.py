"""Keep a rate in `ops.rates` for each day and currency of a shop's sales."""

from collections import defaultdict
from dataclasses import dataclass, field
from datetime import date

from orders_pipeline.core.days import describe
from orders_pipeline.core.errors import Problem
from orders_pipeline.demo.rates import rates_file
from orders_pipeline.sources.rates.fetching import fetch
from orders_pipeline.sources.rates.reading import Rates, read
from orders_pipeline.steps.outcome import CheckResult, Outcome
from orders_pipeline.steps.services import Services
from orders_pipeline.storage.lake.base import Lost
from orders_pipeline.storage.ledger import load_log
from orders_pipeline.storage.warehouse import Session
from orders_pipeline.storage.warehouse.base import names
from orders_pipeline.storage.warehouse.tables import RATES

CHECK = "rates_cover_sales"
# `booked` has the days and currencies of `reporting.sales`, without reading its orders.
# A sale that was closed in another reporting currency needs a rate to be taken out again.
NEEDED = f"""select day, currency from (
    select order_day as day, currency from {{ops}}.orders_sold
    union select day, currency from {{reporting}}.adjustments
) as booked where currency <> {{base}} and day in ({load_log.LOADED_DAYS})
union select day, currency from {{reporting}}.closed_sales
where currency <> {{base}} and coalesce(reporting_currency, '') <> {{base}}"""
Needed = set[tuple[date, str]]  # days, each with a currency
File = bytes | Problem | None  # its content, or why it cannot be had, or None if none is set


@dataclass(frozen=True)
class Refreshed:
    missing: Needed = field(default_factory=set)  # those with no rate, or only a stale one
    problem: Problem | None = None  # why the file could not be used

    def __str__(self) -> str:
        """Say what is wrong, or nothing."""
        days = defaultdict(list)
        for day, currency in sorted(self.missing):
            days[currency].append(day)
        faults = [f"{self.problem} (the last good rates are kept)"] if self.problem else []
        faults += [f"no rate, or a stale one, for {c} on {_some(days[c])}" for c in sorted(days)]
        return "; ".join(faults)


def _some(days: list[date]) -> str:
    return describe(days) if len(days) <= 3 else f"{len(days)} days from {days[0]} to {days[-1]}"


def refresh(services: Services) -> Refreshed:
    """Read the file of rates again, and store those that `reporting.sales` needs.

    If the file cannot be had or is refused, its last good copy in the lake is read instead. Call
    this after a load, once the views are built, and without holding the write lock.
    """
    if not services.settings.reporting.currency:
        return Refreshed()
    services.prepare()
    file = get_file(services)
    with services.warehouse.writing() as db:
        return take_in(services, db, file)


def get_file(services: Services) -> File:
    try:
        return _fetch(services) if services.settings.reporting.currency else None
    except Problem as problem:
        return problem


def take_in(services: Services, db: Session, file: File, keeps_copy: bool = True) -> Refreshed:
    """Store the file's rates. Without `keeps_copy`, a rollback leaves no trace of them."""
    if not (base := services.settings.reporting.currency):
        return Refreshed()
    content, problem = (None, file) if isinstance(file, Problem) else (file, None)
    needed: Needed = set(db.tuples(NEEDED, base=base))
    currencies = {currency for _, currency in needed}
    rates = Rates({}, days_good=0)
    if content is not None:
        try:
            rates = read(services.settings, content, currencies)
        except Problem as error:
            problem = error
        else:
            if keeps_copy:
                services.lake.write(_last_good_key(base), content)
    usable = _last_good(services, base, currencies) if problem else rates
    return Refreshed(needed - _store(db, base, needed, usable), problem)


def _fetch(services: Services) -> bytes | None:
    settings = services.settings
    if settings.reporting.rates:
        return fetch(settings.reporting.rates)
    return rates_file(settings.start_date, services.clock().date()) if settings.is_demo else None


def _last_good_key(base: str) -> str:
    """Name the lake's copy. A CSV does not say what its base is, so its name has to."""
    return f"ledger/rates/{base}"


def _last_good(services: Services, base: str, currencies: set[str]) -> Rates | None:
    try:
        content = services.lake.read(_last_good_key(base))
    except Lost:
        return None
    try:
        return read(services.settings, content, currencies)
    except Problem:  # it was damaged, or has a fault in a currency that is new to the shop
        return None


def _store(db: Session, base: str, needed: Needed, rates: Rates | None) -> Needed:
    """Rewrite the table from the first day that differs, and return what then has a rate.

    With no rates at all to go by, the table stays as it is.
    """
    stored = set(db.tuples("select {columns} from {ops}.rates", columns=names(RATES.columns)))
    if rates is None:
        return {(day, currency) for day, currency, its_base, *_ in stored if its_base == base}
    wanted = {
        (day, currency, base, found.day, round(found.rate, 12))
        for day, currency in needed
        if (found := rates.on(day, currency))
    }
    if first := min((day for day, *_ in stored ^ wanted), default=None):
        db.run("delete from {ops}.rates where day >= {first}", first=first)
        columns = [column.name for column in RATES.columns]
        db.insert(RATES, [dict(zip(columns, r, strict=True)) for r in wanted if r[0] >= first])
    return {(day, currency) for day, currency, *_ in wanted}


def check(refreshed: Refreshed, days: list[date], outcome: Outcome) -> None:
    """Add the check's results. A download that may yet succeed warns, but opens no incident."""
    fault = str(refreshed)
    outcome.checks += [CheckResult(CHECK, day, not fault, "warn", fault) for day in days]
    needs_a_person = refreshed.missing or (refreshed.problem and not refreshed.problem.transient)
    outcome.rates_fault = fault if needs_a_person else ""
