"""Map and type records with no run around it."""

import json
from datetime import UTC, datetime

from orders_pipeline.settings.load import parse_settings
from orders_pipeline.sources import open_source
from orders_pipeline.sources.columnar import columnar
from orders_pipeline.steps.stage.chunks import Gatherer, Scope
from orders_pipeline.steps.stage.typing import Typist
from orders_pipeline.warehouse.duckdb import scratch_engine

LOGIN = {"url": "https://shop.example", "client_secret": "secret"}


def staged(page, source=None, **settings):
    """The rows of each kind of staged file. `page` is a reply, as JSON or as a document."""
    settings = parse_settings({"source": LOGIN | (source or {}), **settings})
    shop, gatherer = open_source(settings.source), Gatherer()
    body = (page if isinstance(page, str) else json.dumps(page)).encode()
    gatherer.add(Scope("b"), columnar(shop, "orders", [(body, datetime(2031, 1, 1, tzinfo=UTC))]))
    with scratch_engine(settings) as (db, folder):
        files = Typist(settings, shop.mapper, folder).orders(db, gatherer.take())["b"].files
        query = "from read_parquet({file}, hive_partitioning = 0) order by _record"
        rows = {kind: db.rows(query, file=file) for kind, file in files}
    return {kind: rows.get(kind, []) for kind in settings.source.staged_files}
