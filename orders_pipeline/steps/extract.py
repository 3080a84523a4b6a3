"""Fetch each day's batch into the lake, as the source sent it."""

import math
import threading
from concurrent.futures import Executor, ThreadPoolExecutor
from dataclasses import dataclass, field, replace
from datetime import date, datetime, timedelta

from orders_pipeline.days import bounds
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import batches
from orders_pipeline.lake.batches import Part, PartWriter, RawBatch
from orders_pipeline.sources import Page, Source, Window
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.outcome import CheckResult, Outcome

LISTING_TRIES = 3
PAGES_PER_SLICE = 6
# A window with more pages than this is cut in slices; then each slice, and so on.
SPLIT_ABOVE_PAGES = (8, 100, 100)


@dataclass
class Listing:
    parts: list[Part] = field(default_factory=list)
    records: int = 0
    distinct: int = 0
    count: int | None = None


class ShortListing(Problem):
    pass


def extract(context: Context, days: list[date]) -> Outcome:
    context.dbt.warm_up()
    with context.connect() as source:
        return fetch_days(context, days, source)


def fetch_days(
    context: Context, days: list[date], source: Source, *, only_placed: bool = False
) -> Outcome:
    """`only_placed` fetches just the orders placed on each day, for a comparison."""
    outcome, began_at = Outcome(), context.clock()
    threads = source.settings.concurrency
    slices = ThreadPoolExecutor(threads)
    catalogue_due = threading.Lock()  # it goes into the first batch to finish
    outage: list[Problem] = []

    def fetch(day: date) -> RawBatch:
        if day in context.batch_ids:  # by an earlier attempt of this run
            return batches.read_raw(context.lake, context.batch_ids[day])
        start, end = bounds(day, context.settings.zone)
        if end > began_at:
            raise Problem(Cause.UNKNOWN, f"{day} has not ended yet in {context.settings.timezone}")
        source.refuse_if_out_of_reach(start, began_at)
        if outage:  # the other days would only meet the same refusal
            raise outage[0]
        batch_id = batches.new_batch_id(day, began_at)
        placed = [Window(created_since=start, created_before=end)]
        try:
            listings = [
                listing
                for window in (placed if only_placed else windows(source, start, end))
                for listing in _fetch_window(context, source, batch_id, window, slices)
            ]
            parts = [part for listing in listings for part in listing.parts]
            if not only_placed and catalogue_due.acquire(blocking=False):
                parts += _fetch_catalogue(context, source, batch_id)
        except Problem as problem:
            if problem.cause in (Cause.AUTH, Cause.RATE_LIMIT) or _is_down(source, problem):
                outage.append(problem)
            raise
        counts = [listing.count for listing in listings if listing.count is not None]
        batch = RawBatch(
            batch_id=batch_id,
            day=day,
            began_at=began_at,
            finished_at=context.clock(),
            source_kind=source.settings.kind,
            timezone=context.settings.timezone,
            parts=parts,
            records=sum(listing.records for listing in listings),
            distinct=sum(listing.distinct for listing in listings),
            source_count=sum(counts) if counts else None,
            lists_whole_day=source.filters_created,
            repair=context.repair,
        )
        batches.write_manifest(context.lake, "raw", batch_id, batch)
        context.say(f"Fetched {batch.records:,} records for {day}.")
        return batch

    source.api, context.lake  # noqa: B018 (made once, before threads share them)
    try:
        fetched = outcome.each(days, fetch, threads)
    finally:
        slices.shutdown(wait=False, cancel_futures=True)
    for day, batch in fetched.items():
        context.batch_ids[day] = batch.batch_id
        pages = [length for part in batch.parts for length, _ in part.pages]
        facts = {"rows": batch.records, "pages": len(pages), "megabytes": sum(pages) / 1e6}
        outcome.done[day] = {"raw_orders": facts}
        counted = batch.source_count is not None
        summary = (
            f"the source counts {batch.source_count:,}" if counted else "the source has no count"
        )
        summary = f"{batch.distinct:,} distinct orders; {summary}"
        outcome.checks.append(CheckResult("source_count", day, True, "error", summary))
    for day, problem in outcome.failed.items():
        if isinstance(problem, ShortListing):
            outcome.checks.append(CheckResult("source_count", day, False, "error", str(problem)))
    return outcome


def _is_down(source: Source, problem: Problem) -> bool:
    return problem.cause == Cause.SOURCE and not source.api.answered


def windows(source: Source, start: datetime, end: datetime) -> list[Window]:
    """In `updated_at` order, so that an order that changes meanwhile moves ahead of the fetch."""
    placed = Window(created_since=start, created_before=end)
    changed = Window(updated_since=start, updated_before=end)
    if source.filters_created and source.filters_updated:
        found = [replace(placed, updated_before=start), changed, replace(placed, updated_since=end)]
    else:
        found = [placed if source.filters_created else changed]
    kinds = (False, True) if source.settings.deleted_params else (False,)
    return [replace(window, deleted=deleted) for window in found for deleted in kinds]


def _fetch_window(
    context: Context, source: Source, batch_id: str, window: Window, pool: Executor
) -> list[Listing]:
    listings: list[Listing] = []
    pending = [window]
    for limit in (*SPLIT_ABOVE_PAGES, math.inf):
        futures = [pool.submit(_list, context, source, batch_id, w, limit) for w in pending]
        try:
            results = [future.result() for future in futures]
        finally:
            for future in futures:
                future.cancel()
        listings += [result for result in results if isinstance(result, Listing)]
        pending = [w for result in results if isinstance(result, list) for w in result]
    return listings


def _list(
    context: Context, source: Source, batch_id: str, window: Window, split_above: float
) -> Listing | list[Window]:
    """The window's pages, or its slices if the first page shows that it is large."""
    for _ in range(LISTING_TRIES):
        writer = PartWriter(context.lake, batch_id, "orders")
        listing = Listing()
        seen: set[int] = set()
        without_id = 0
        for page in source.pages(window):
            check_window(source, window, page)
            pages = (page.total or 0) / max(len(page.ids), 1)
            if not listing.records and _may_be_cut_short(source, page):
                if split_above == math.inf or len(slices := window.split(4, source.resolution)) < 2:
                    message = "a full page came with no next page and no count; check source.paging"
                    raise Problem(Cause.SOURCE, message)
                return slices
            if page.ids and not listing.records and pages > split_above:
                count = min(math.ceil(pages / PAGES_PER_SLICE), 3 * source.settings.concurrency)
                if len(slices := window.split(count, source.resolution)) > 1:
                    return slices
            writer.add(page.body, page.fetched_at)
            seen.update(map(hash, page.ids))
            without_id += page.ids.count(None)
            listing.records += len(page.ids)
            listing.count = page.total
        listing.parts = writer.finish()
        listing.distinct = len(seen - {hash(None)}) + without_id
        if listing.distinct >= (listing.count or 0):
            return listing
        context.lake.delete([part.key for part in listing.parts])
    raise ShortListing(
        Cause.SOURCE,
        f"the source counts {listing.count:,} orders in a listing but served {listing.distinct:,}, "
        f"{LISTING_TRIES} times in a row; if it has more pages, check source.paging",
        transient=True,
    )


def _may_be_cut_short(source: Source, page: Page) -> bool:
    """With no count, wrongly set paging would pass for a listing of one page."""
    by_token = source.settings.paging.type not in ("offset", "page")
    return by_token and page.total is None and not page.next and len(page.ids) == source.page_size


def check_window(source: Source, window: Window, page: Page) -> None:
    """An API that misreads the window would otherwise lose the day's edges silently."""
    slack = 2 * source.resolution
    just_now = page.fetched_at - timedelta(minutes=5)
    for updated, created in page.times:
        for name, moment, since, before in (
            ("changed", updated, window.updated_since, window.updated_before),
            ("placed", created, window.created_since, window.created_before),
        ):
            if moment is None or moment > just_now:  # unusable, or edited as it was served
                continue
            off = max(since - moment if since else -slack, moment - before if before else -slack)
            if off > slack:
                cause = (
                    "it seems to read the window in another zone; check source.window.timezone "
                    "and source.timezone"
                    if off < timedelta(hours=15)
                    else "it seems to ignore the window; check the names under source.window"
                )
                raise Problem(
                    Cause.SOURCE,
                    f"the source sent an order {name} at {moment.isoformat()}, "
                    f"{off} outside the window asked for: {cause}",
                )


def _fetch_catalogue(context: Context, source: Source, batch_id: str) -> list[Part]:
    writer = PartWriter(context.lake, batch_id, "products")
    for page in source.catalogue():
        writer.add(page.body, page.fetched_at)
    return writer.finish()
