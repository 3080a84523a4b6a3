"""A person to erase, and a search for them that shares nothing with the erasure."""

import duckdb
import zstandard

from tests.support.orders import D1, D2, order

ANN = {"customer_id": "K-4711", "email": "Ann.Quill@Example.com", "name": "Ann Quill"}
TRACES = ("quill", "k-4711", "12 nib lane")
AREAS = ("raw", "staged", "exports", "ledger", "scratch")
SALES = {(D1, "EUR"): (2, 20, 0), (D2, "EUR"): (2, 20, 0)}


def stock(pipeline):
    """Ann buys with her account and as a guest, and another's gift has her address."""
    address = {"ship_to": {"street": "12 Nib Lane"}}
    guest = {"customer_id": None, "email": "ann.quill@example.com", "name": "A. Quill"}
    gift = order("gift", D1, link="/thanks?to=ann.quill%40example.com")
    gift["customer"] = {"customer_id": None, "email": None, "name": "Bob"}
    gift["lines"][0]["name"] = "Card for Ann.Quill@example.com"
    pipeline.shop.put(
        [
            order("a", D1, customer=ANN, **address),
            order("guest", D2, customer=guest, **address),
            order("unusable", D2, customer=ANN, total="much", **address),
            gift,
            order("other", D2),
        ]
    )


def places_with(pipeline, traces=TRACES):
    """Return the tables and the lake's files that hold any of these texts, in any case."""
    tables = pipeline.rows("""
        select '"' || table_schema || '".' || table_name from information_schema.tables
        where table_schema not in ('information_schema', 'pg_catalog', 'public')""")
    names = [name for (name,) in tables]
    texts = dict(zip(names, pipeline.results(f"select * from {n}" for n in names), strict=True))
    lake = pipeline.lake
    for key in (key for area in AREAS for key in lake.keys(area)):
        texts[key] = content = lake.read(key)
        if key.endswith(".zst"):
            unpacked = zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True)
            texts[key] = unpacked.read().decode()
        if key.endswith(".parquet"):
            texts[key] = duckdb.execute(
                f"from '{lake.local_copy(key, pipeline.folder)}'"
            ).fetchall()
    return {place for place, text in texts.items() if any(t in str(text).lower() for t in traces)}
