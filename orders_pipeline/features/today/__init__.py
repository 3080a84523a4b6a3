"""Keep the orders of the days that no run has published yet. Provisional: no gate, and no facts.

They are fetched and staged as a run would, in a throwaway lake.
"""

from contextlib import suppress
from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, timedelta
from pathlib import Path
from typing import Any
from uuid import uuid4

from orders_pipeline.core import rules, schema
from orders_pipeline.core.days import ONE_DAY, bounds
from orders_pipeline.core.errors import Problem
from orders_pipeline.sources import Source, Window
from orders_pipeline.steps.extract import fetch_windows
from orders_pipeline.steps.reporting import reporting
from orders_pipeline.steps.services import Services, Sources
from orders_pipeline.steps.stage import stage_batches, staged_tables
from orders_pipeline.storage.lake.batches import StagedFile
from orders_pipeline.storage.lake.folder import FolderLake
from orders_pipeline.storage.ledger import load_log
from orders_pipeline.storage.warehouse import Session
from orders_pipeline.storage.warehouse.base import Parquet, names
from orders_pipeline.storage.warehouse.duckdb import scratch_engine
from orders_pipeline.storage.warehouse.meta import TODAY_AT, TODAY_SINCE, read_meta, set_meta
from orders_pipeline.storage.warehouse.tables import Table

# For a shop's clock that is behind ours, and for changes that it shows a moment late.
OVERLAP = timedelta(minutes=5)
KEPT = timedelta(days=7)  # how long the orders of a day that stays blocked are shown
LISTED = """select order_id from orders
union select order_id from quarantine where order_id is not null"""
OUTDATED = f"""delete from {{ops}}.today_orders where order_id in {{listed}}
or order_date >= {{since}} or order_day < {{oldest}} or order_day in ({load_log.LOADED_DAYS})"""


@dataclass(frozen=True)
class Refresh:
    at: datetime
    fetched: int
    left_out: int  # as unusable


class ErasedMeanwhile(Exception):
    """The orders were fetched before an erasure, and so may have the person."""


def refresh(services: Services) -> Refresh:
    while True:
        with suppress(ErasedMeanwhile):
            return _refresh(services)


def totals(services: Services) -> tuple[list[str], list[tuple[Any, ...]]]:
    """Return the columns and rows of each unpublished day's sales so far."""
    with services.warehouse.reading() as db:
        return db.result(
            """select order_day, currency, count(*) as orders, sum(net) as net
            from {reporting}.orders_today where is_sale group by 1, 2 order by 1, 2"""
        )


def _refresh(services: Services) -> Refresh:
    zone, now = services.settings.zone, services.clock().replace(microsecond=0)
    today = now.astimezone(zone).date()
    services.prepare()
    with services.warehouse.reading() as db:
        meta, yesterday = read_meta(db), today - ONE_DAY
        is_due = yesterday >= services.settings.start_date and not services.settings.is_history(
            yesterday
        )
        first = yesterday if is_due and yesterday not in services.ledger.days(db).loaded else today
    placed = Window(created_since=bounds(first, zone)[0], created_before=now + OVERLAP)
    is_covered = TODAY_AT in meta and meta[TODAY_SINCE] <= str(first)
    last = datetime.fromisoformat(meta[TODAY_AT]).replace(tzinfo=UTC) if is_covered else None

    with services.connect() as sources:
        source = sources.api
        if last and last <= now and source.filters_updated:
            result = _take_in(services, sources, _changed(source, placed, last), None, now)
            if not _has_lost_orders(services, source, placed):
                return _with_views(services, result)
        assert placed.created_since
        whole = (
            placed
            if source.filters_created
            else Window(updated_since=placed.created_since, updated_before=placed.created_before)
        )
        return _with_views(
            services, _take_in(services, sources, [whole], placed.created_since, now)
        )


def _changed(source: Source, placed: Window, last: datetime) -> list[Window]:
    assert placed.created_since
    since = max(last - OVERLAP, placed.created_since - OVERLAP)
    changed = Window(updated_since=since, updated_before=placed.created_before)
    return (
        [changed, replace(changed, deleted=True)] if source.settings.deleted_params else [changed]
    )


def _has_lost_orders(services: Services, source: Source, placed: Window) -> bool:
    """Say whether the source counts fewer orders than we have.

    An order that the shop has erased is in no listing of changes.
    """
    count = source.count(placed) if source.filters_created else None
    with services.warehouse.reading() as db:
        stored = db.value(
            """select count(*) from {ops}.today_orders
            where order_date >= {since} and (status <> {deleted} or {are_counted})""",
            since=placed.created_since,
            deleted=schema.DELETED,
            are_counted=source.counts_drafts,
        )
    return count is not None and count < stored


def _take_in(
    services: Services,
    sources: Sources,
    windows: list[Window],
    replaces: datetime | None,
    now: datetime,
) -> Refresh:
    """Fetch these windows into today's orders. From `replaces` on, they list every order."""
    today, table = now.astimezone(services.settings.zone).date(), services.tables.today
    with scratch_engine(services.settings) as (scratch, folder):
        trial = services.with_lake(FolderLake(folder))
        raw = fetch_windows(trial, sources, today, windows)
        batch = stage_batches(trial, [raw.batch_id], whole_batches=True)[raw.batch_id]
        if isinstance(batch, Problem):
            raise batch
        staged_tables(services.settings, scratch, trial.lake, batch)
        listed = [] if replaces else scratch.column(LISTED)
        with services.warehouse.reading() as db:
            oldest = db.value("select min(order_day) from {ops}.today_orders") or today
        file = _newest_versions(
            scratch, table, folder, max(min(oldest, today - ONE_DAY), today - KEPT)
        )
        key, size = f"scratch/today-{uuid4().hex}.parquet", file.stat().st_size
        services.lake.upload(key, file)
    types = {column.name: column.sql_type for column in table.unstamped}
    try:
        with services.warehouse.writing() as db:
            if services.read_privacy().version != sources.privacy.version:
                raise ErasedMeanwhile
            db.run(OUTDATED, listed=listed, since=replaces, oldest=today - KEPT)
            rows = Parquet([StagedFile(key, size)], types)
            services.warehouse.load_parquet(
                db, table, services.lake, rows, [*services.stamp().values()]
            )
            set_meta(db, {TODAY_AT: f"{now.astimezone(UTC):%Y-%m-%d %H:%M:%S}"})
            if replaces:
                set_meta(db, {TODAY_SINCE: str(replaces.astimezone(services.settings.zone).date())})
    finally:
        services.lake.delete([key])
    return Refresh(now, batch.fetched, batch.quarantined)


def _newest_versions(scratch: Session, table: Table, folder: Path, first: date) -> Path:
    scratch.run(
        f"""copy (
            select {names(table.unstamped)} from ({rules.ranked_in_batch("orders")})
            where _newness = 1 and order_day >= {{first}}
        ) to {{file}} (format parquet)""",
        first=first,
        file=(file := folder / "today.parquet"),
    )
    return file


def _with_views(services: Services, result: Refresh) -> Refresh:
    reporting(services, [])
    return result
