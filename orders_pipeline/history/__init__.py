"""Files or a table as a source. Their days go through the same chain as the API's.

`reading` has DuckDB read the rows, `spellings` settles how they write numbers and dates, and
`orders` groups them into records, which are then served like pages of an API. `doubts` refuses
what could be read in two ways.
"""

import threading
from collections.abc import Iterator
from datetime import date, datetime

from orders_pipeline.days import utc_now
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.history import reading
from orders_pipeline.history.orders import Orders, orders_in
from orders_pipeline.lake import Lake
from orders_pipeline.settings import Settings
from orders_pipeline.sources import Page, Window
from orders_pipeline.sources.rest import RestSource
from orders_pipeline.warehouse import Warehouse

PAGE_SIZE = 1000
_last_read: dict[str, Orders] = {}  # a backfill's runs share a process, and so read files once
_reading = threading.Lock()


class History(RestSource):
    is_history = True

    def __init__(self, settings: Settings, warehouse: Warehouse, lake: Lake) -> None:
        super().__init__(settings.of_history)
        self._shop, self._warehouse, self._lake = settings, warehouse, lake
        self._orders: Orders | None = None

    @property
    def contents(self) -> Orders:
        with _reading:
            self._orders = self._orders or self._read()
        return self._orders

    def _read(self) -> Orders:
        history = self._shop.source.history
        assert history
        if history.table:
            sheets = [reading.table(self._shop, self._warehouse, self._lake, history.table)]
            return orders_in(self._shop, self.mapper, sheets)
        files = reading.files(history.path or "")
        stamps = [(file, file.stat().st_size, file.stat().st_mtime_ns) for file in files]
        if (key := repr((stamps, self.settings, history, self._shop.timezone))) not in _last_read:
            _last_read.clear()
            sheets = [sheet for file in files for sheet in reading.file(self._shop, file)]
            _last_read[key] = orders_in(self._shop, self.mapper, sheets)
        return _last_read[key]

    def out_of_reach(self, start: datetime, now: datetime) -> Problem | None:
        """Outside their own dates, files say nothing of whether a day had orders."""
        day, first, last = self._day(start), min(self.contents.days), max(self.contents.days)
        if first <= day <= last:
            return None
        fix = "start_date" if day < first else "source.history.before"
        return Problem(
            Cause.SETUP,
            f"the history runs from {first} to {last}, so it cannot say that {day} had no orders; "
            f"add the rows, or change {fix}",
        )

    def _pages(self, window: Window) -> Iterator[Page]:
        assert window.created_since and window.created_before
        records = self.contents.between(
            self._day(window.created_since), self._day(window.created_before)
        )
        for start in range(0, len(records) or 1, PAGE_SIZE):
            some = records[start : start + PAGE_SIZE].to_pydict()
            body = f"[{','.join(some['record'])}]".encode()
            yield Page(body, utc_now(), some["order_id"], [], None, is_flagged_last=True)

    def _day(self, moment: datetime) -> date:
        return moment.astimezone(self._shop.zone).date()

    def lost_checks(self) -> list[str]:
        first, last, unread = min(self.contents.days), max(self.contents.days), self.contents.unread
        notes = [f"the history has {len(self.contents.records):,} orders, from {first} to {last}"]
        return notes + [f"these columns are not read: {', '.join(unread)}"] * bool(unread)
