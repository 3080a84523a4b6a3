"""Map and type records with no run around it."""

import json
from datetime import UTC, datetime

from orders_pipeline.settings.load import parse_settings
from orders_pipeline.sources import open_source
from orders_pipeline.steps.stage.chunks import Gatherer
from orders_pipeline.steps.stage.typing import Typist
from orders_pipeline.warehouse.duckdb import scratch_engine

LOGIN = {"url": "https://shop.example", "client_secret": "secret"}


def staged(page, source=None, **settings):
    """The rows of each kind of staged file. `page` is a reply, as JSON or as a document."""
    settings = parse_settings({"source": LOGIN | (source or {}), **settings})
    shop, gatherer = open_source(settings.source), Gatherer()
    body = (page if isinstance(page, str) else json.dumps(page)).encode()
    gatherer.add(shop.mapper.map_orders(shop.orders(body)), datetime(2031, 1, 1, tzinfo=UTC))
    with scratch_engine(settings) as (db, folder):
        files = Typist(settings, shop.mapper, folder, "b").orders(db, gatherer.take()).files
        rows = {kind: db.rows("from {file} order by _record", file=f) for kind, f in files.items()}
    return {kind: rows.get(kind, []) for kind in settings.source.staged_files}
