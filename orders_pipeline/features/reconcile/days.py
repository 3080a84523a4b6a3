"""Compare the source with the facts, day by day: by count, or order by order."""

from concurrent.futures import ThreadPoolExecutor
from datetime import date
from functools import partial

from orders_pipeline.core.days import bounds
from orders_pipeline.core.errors import UsageError
from orders_pipeline.features.reconcile.comparison import DayComparison
from orders_pipeline.features.reconcile.orders import compare_orders, fetched
from orders_pipeline.orchestration import Instance
from orders_pipeline.orchestration.internals.state import recall, remember
from orders_pipeline.sources import Window
from orders_pipeline.steps.groups import in_groups
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.steps.services import Services, Sources
from orders_pipeline.storage.ledger import load_log

ORDERS_AT_ONCE = 100_000  # a day that is not published may have any number, and so goes alone


def compare_days(
    services: Services, sources: Sources, days: list[date], deep: bool
) -> list[DayComparison]:
    """Compare these days, in a prepared warehouse. `deep` goes order by order on every day."""
    if not all(sources.of(day).filters_created for day in days):
        raise UsageError("reconcile needs source.window.created_since and created_before")
    with services.warehouse.reading() as db:
        published = services.ledger.days(db).loaded
        by_day = "select order_day, count(*) from {table} where order_day in {days} group by 1"
        counts, unresolved, held, voided = (
            dict(db.tuples(by_day, table=db.sql(table), days=days))
            for table in (
                "{marts}.fct_orders",
                "{ops}.unresolved_orders",
                "{ops}.held_orders",
                "(select * from {ops}.deleted_orders where status = 'deleted') as voided",
            )
        )

    def count(day: date) -> DayComparison:
        start, end = bounds(day, services.settings.zone)
        result = DayComparison(day, day in published, counts.get(day, 0))
        result.quarantined = result.unresolved = unresolved.get(day, 0)
        own = sources.of(day)
        result.out_of_reach = bool(own.out_of_reach(start, services.clock()))
        # A count of nothing settles an empty day, at a small part of the cost of comparing it.
        is_empty = result.published and not result.warehouse_count
        if (is_empty or not deep) and not result.out_of_reach:
            result.source_count = own.count(Window(created_since=start, created_before=end))
        return result

    outcome = Outcome()
    compared = outcome.each(days, count, sources.api.settings.concurrency)
    outcome.raise_any()

    def needs_a_closer_look(result: DayComparison) -> bool:
        # The source may count an order that the facts leave out, and so hide one that is gone.
        counts_prove_it = result.source_count == result.warehouse_count and not any(
            result.day in days for days in (held, voided, unresolved)
        )
        is_worth_it = result.published or result.source_count is None
        return is_worth_it and not counts_prove_it and not result.out_of_reach

    _look_closer(services, sources, [*filter(needs_a_closer_look, compared.values())], deep)
    return list(compared.values())


def _look_closer(
    services: Services, sources: Sources, results: list[DayComparison], deep: bool
) -> None:
    """Compare these days order by order. Small ones are fetched and staged together."""
    by_day = {result.day: result for result in results}
    sizes = {r.day: r.warehouse_count if r.published else ORDERS_AT_ONCE for r in results}
    for days in in_groups(sizes, ORDERS_AT_ONCE):
        group, next_load = [by_day[day] for day in days], _next_load(services)
        _compare_together(services, sources, group, deep)
        if _next_load(services) != next_load:  # the facts may be newer than what was fetched
            for result in (result for result in group if result.differing):
                _compare_together(services, sources, [result], deep)


def _compare_together(
    services: Services, sources: Sources, results: list[DayComparison], deep: bool
) -> None:
    with (
        fetched(services, sources, [result.day for result in results]) as trial,
        ThreadPoolExecutor(sources.api.settings.concurrency) as pool,
    ):
        list(pool.map(partial(compare_orders, services, trial, deep=deep), results))


def _next_load(services: Services) -> int:
    with services.warehouse.reading() as db:
        return load_log.next_sequence(db)


def in_rotation(
    services: Services, instance: Instance, sources: Sources, days: set[date]
) -> list[DayComparison]:
    """Compare in depth the next of these days that the request budget allows, and at least one."""
    settings, results = services.settings, list[DayComparison]()
    source = sources.api
    last = recall(instance, settings, "rotation") or ""
    budget = source.api.requests + settings.reconcile.rotation_requests
    for day in sorted(days, key=lambda day: (str(day) <= last, day)):
        start = bounds(day, settings.zone)[0]
        # A history does not change by itself, and the API is not asked about its days.
        if settings.is_history(day) or source.out_of_reach(start, services.clock()):
            continue
        if results and source.api.requests >= budget:
            break
        results += compare_days(services, sources, [day], deep=True)
    if results:
        remember(instance, settings, "rotation", str(results[-1].day))
    return results
