"""Fetch and stage, with no warehouse and no dbt."""

import json
from contextlib import closing
from datetime import UTC, date, datetime

from orders_pipeline.core.settings.load import parse_settings
from orders_pipeline.sources import open_source
from orders_pipeline.sources.columnar import columnar
from orders_pipeline.steps.extract import fetch_days
from orders_pipeline.steps.services import open_services
from orders_pipeline.steps.stage import stage_batches, staged_tables
from orders_pipeline.steps.stage.casting import TypeCaster
from orders_pipeline.steps.stage.chunks import Gatherer, Scope
from orders_pipeline.storage.lake import batches
from orders_pipeline.storage.warehouse.duckdb import memory_engine, scratch_engine
from tests.support.orders import D1

KINDS = ("orders", "order_lines", "adjustments", "adjustment_lines", "quarantine")
AMOUNTS = "order_id subtotal discount tax shipping other total refunded"


def fetch(pipeline, day=D1):
    """Return the day's raw batch, or its problem."""
    services, day = open_services(pipeline.settings), date.fromisoformat(day)
    with services.connect() as source:
        outcome = fetch_days(services, [day], source)
    return outcome.failed.get(day) or batches.read_raw(services.lake, services.batch_ids[day])


def stage_days(pipeline, days, together=True):
    """Return each day's distinct rows of every kind, or its problem."""
    dates, services, found = [*map(date.fromisoformat, days)], open_services(pipeline.settings), {}
    with services.connect() as source:
        for some in [dates] if together else [[day] for day in dates]:
            found |= fetch_days(services, some, source).failed
    ahead = {id_: batches.read_staged(services.lake, id_) for id_ in services.batch_ids.values()}
    every = ahead | stage_batches(services, [id_ for id_, batch in ahead.items() if not batch])
    query = "select distinct * exclude (_batch_id, _record, _ingested_at) from %s order by all"
    with scratch_engine(services.settings) as (engine, _):
        for batch in every.values():
            staged_tables(services.settings, db := engine.sibling(), services.lake, batch)
            found[batch.raw.day] = {kind: db.rows(query % kind) for kind in KINDS}
    return {day: found[date.fromisoformat(day)] for day in days}


def stage(pipeline, day=D1):
    return stage_days(pipeline, [day])[day]


def stage_page(page, source=None, **settings):
    """Return the rows of each kind for one reply, which is given as JSON or as a document."""
    login = {"url": "https://shop.example", "client_secret": "secret"}
    settings = parse_settings({"source": login | (source or {}), **settings})
    shop, gatherer = open_source(settings.source), Gatherer()
    body = (page if isinstance(page, str) else json.dumps(page)).encode()
    gatherer.add(Scope("b"), columnar(shop, "orders", [(body, datetime(2031, 1, 1, tzinfo=UTC))]))
    with closing(memory_engine(settings)) as db:
        tables = TypeCaster(settings, shop.mapper).orders(db, gatherer.take())["b"].tables
    rows = {kind: table.sort_by("_record").to_pylist() for kind, table in tables.items()}
    return {kind: rows.get(kind, []) for kind in KINDS}


def pick(rows, names):
    """Return these columns of the rows, sorted. For one column, return its bare values."""
    picked = sorted((tuple(row[name] for name in names.split()) for row in rows), key=str)
    return picked if " " in names else [value for (value,) in picked]


def ids(staged):
    return pick(staged["orders"], "order_id")
