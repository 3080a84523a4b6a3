"""A warehouse belongs to one source and one lake, and a lake to one source."""

from collections.abc import Mapping
from datetime import UTC
from pathlib import Path
from urllib.parse import urlsplit
from uuid import uuid4

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.lake import Lake, ledger
from orders_pipeline.lake.ledger import Owner
from orders_pipeline.settings import Settings
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.meta import LAKE, LAKE_ID, SOURCE, read_meta, set_meta

ONLY_HISTORY = "a history with no API"
DEFAULT_PORTS = {"http": 80, "https": 443}


def source_of(settings: Settings) -> str:
    if not settings.source.url:
        return "the demo shop" if settings.is_demo else ONLY_HISTORY
    url = urlsplit(settings.source.url)
    port = url.port or DEFAULT_PORTS[url.scheme]
    return f"{settings.source.kind} at {url.scheme}://{url.hostname}:{port}{url.path}"


def address_of(settings: Settings, lake: Lake) -> str:
    """A lake inside the home may move with it."""
    is_in_home = Path(lake.url("")) == settings.own_lake
    return "the home's lake/" if is_in_home else lake.url("").rstrip("/")


def owner_of(lake: Lake) -> Owner | None:
    return ledger.read(lake, ledger.OWNER, Owner)


def refuse_strangers(settings: Settings, lake: Lake, meta: Mapping[str, str]) -> None:
    """`meta` is empty if the warehouse is new, or cannot be reached."""
    source, owner = source_of(settings), owner_of(lake)
    for what, belongs_to in (("warehouse", meta.get(SOURCE)), ("lake", owner and owner.source)):
        if belongs_to and belongs_to != source:
            raise Problem(Cause.OWNER, f"this {what} belongs to {belongs_to}, not to {source}")
    refuse_other_lake(settings, lake, meta)


def refuse_other_lake(settings: Settings, lake: Lake, meta: Mapping[str, str]) -> None:
    if LAKE_ID not in meta:
        return
    address, owner = address_of(settings, lake), owner_of(lake)
    if meta[LAKE] != address:
        raise Problem(
            Cause.OWNER,
            f"this warehouse belongs to the lake {meta[LAKE]}, not {address}; "
            "if it has moved, see `orders rebind --help`",
        )
    # A lake that has only lost its owner's file still has records, which are checked next.
    if owner.lake_id != meta[LAKE_ID] if owner else not ledger.load_keys(lake):
        raise Problem(
            Cause.OWNER,
            f"this warehouse belongs to another lake than {lake.url('')}: that of another home, "
            "or one that was lost",
        )


def is_claimed(lake: Lake, meta: Mapping[str, str]) -> bool:
    return LAKE_ID in meta and owner_of(lake) is not None


def claim_lake(settings: Settings, lake: Lake, lake_id: str | None = None) -> Owner:
    """Of two first runs, the one that writes first has the lake."""
    if not owner_of(lake):
        lake.create(ledger.OWNER, ledger.encode(Owner(lake_id or uuid4().hex, source_of(settings))))
    owner = owner_of(lake)
    assert owner
    return owner


def claim(settings: Settings, lake: Lake, db: Session) -> None:
    """For what is new, or was stored by a release that knew no owners."""
    meta = read_meta(db)
    refuse_strangers(settings, lake, meta)
    owner = claim_lake(settings, lake, meta.get(LAKE_ID))
    if LAKE_ID in meta:
        return
    bind(settings, lake, db, owner)
    stamps = """select max(extracted_at) from {ops}.batches
        union all select max(began_at) from {ops}.loads"""
    if latest := max(filter(None, db.column(stamps)), default=None):
        ledger.note_stamp(lake, latest.replace(tzinfo=UTC))


def bind(settings: Settings, lake: Lake, db: Session, owner: Owner) -> None:
    set_meta(db, {SOURCE: owner.source, LAKE: address_of(settings, lake), LAKE_ID: owner.lake_id})
