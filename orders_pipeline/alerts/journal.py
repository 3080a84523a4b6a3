"""What each step did, kept as observations of one asset so that one indexed query reads it."""

from datetime import date, datetime
from typing import Literal
from uuid import uuid4

import dagster as dg
import msgspec

from orders_pipeline.errors import Cause, scrub

JOURNAL = dg.AssetKey(["ops", "journal"])


class Entry(msgspec.Struct, omit_defaults=True):
    """`notice` is for the retry channel and `news` for the failure channel; neither pages."""

    kind: Literal["done", "failed", "notice", "news"]
    at: datetime
    step: str = ""
    days: list[date] = []
    run_id: str = ""
    text: str = ""
    cause: Cause = Cause.UNKNOWN
    resume_from: str = ""
    backfill: bool = False
    wrong_data: bool = False
    seconds: float = 0
    records: int = 0
    invalid: int = 0
    id: str = msgspec.field(default_factory=lambda: uuid4().hex[:16])


def write(instance: dg.DagsterInstance, entry: Entry) -> None:
    entry.text = scrub(entry.text)[:2000]
    metadata = {"entry": msgspec.json.encode(entry).decode()}
    description = f"{entry.step} {entry.kind} {entry.text}".strip()
    instance.report_runless_asset_event(
        dg.AssetObservation(JOURNAL, description, metadata=metadata)
    )


def read(instance: dg.DagsterInstance, after: float) -> list[tuple[float, Entry]]:
    """Entries stored after that time, oldest first, each with the time of storing."""
    wanted = dg.AssetRecordsFilter(JOURNAL, after_timestamp=after)
    entries: list[tuple[float, Entry]] = []
    cursor = None
    while True:
        page = instance.fetch_observations(wanted, limit=1000, cursor=cursor, ascending=True)
        for record in page.records:
            if record.asset_observation and (
                text := record.asset_observation.metadata.get("entry")
            ):
                entries.append((record.timestamp, msgspec.json.decode(str(text.value), type=Entry)))
        if not page.has_more:
            return entries
        cursor = page.cursor
