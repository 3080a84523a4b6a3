"""A person in the lake's raw and staged files."""

from collections.abc import Callable, Iterator
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing, suppress
from functools import partial
from pathlib import Path
from uuid import uuid4
from zlib import crc32

from orders_pipeline import progress, schema
from orders_pipeline.lake import Lake, batches, ledger
from orders_pipeline.lake.base import Lost
from orders_pipeline.lake.batches import Part, PartWriter, RawBatch, StagedBatch, StagedFile
from orders_pipeline.lake.ledger import Load
from orders_pipeline.operations.erase.tables import rewordings
from orders_pipeline.privacy import erasures
from orders_pipeline.privacy.erasures import Person
from orders_pipeline.privacy.filter import Filter
from orders_pipeline.privacy.traces import may_hold
from orders_pipeline.sources import Source
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.stage.stager import source_of
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.duckdb import scratch_engine, write_parquet

OURS = schema.staged_files(schema.ORDER, schema.LINE)


def raw_batches(context: Context) -> Iterator[tuple[RawBatch, Source]]:
    """One that cannot be read is passed over here, and searched by the proof all the same."""
    keys = [key for key in context.lake.keys("raw") if key.endswith("/manifest.json")]
    found = ledger.read_each(context.lake, keys, RawBatch)
    with progress.bar("search", len(keys), "batches") as bar:
        for raw in filter(None, found.values()):
            yield raw, source_of(context.settings, raw)
            bar.update()


def _of_orders(raw: RawBatch) -> list[Part]:
    return [part for part in raw.parts if part.entity == "orders"]


def people(context: Context, person: Person) -> tuple[list[Person], int]:
    """Also how many batches hold them."""
    found, holding, is_suspect = [], set(), may_hold(person)
    looking_for = Filter.for_one(person)
    for raw, source in raw_batches(context):
        for part in _of_orders(raw):
            with suppress(Lost):
                for body, _ in batches.read_pages(context.lake, part):
                    if is_suspect(body) and (theirs := looking_for.people_in(source, body)):
                        found += theirs
                        holding.add(raw.batch_id)
    return found, len(holding)


def erase_raw(context: Context, person: Person) -> None:
    """A changed part gets a new key, so that the manifest never describes another file."""
    lake, began, in_use = context.lake, context.clock(), set[str]()
    privacy, is_suspect = Filter.of(context.settings, lake), may_hold(person)
    is_half_done = _has_forgotten_names(lake, person)

    def without_them(source: Source, body: bytes) -> bytes:
        return privacy.page(source, body) if is_half_done or is_suspect(body) else body

    for raw, source in raw_batches(context):
        change = partial(without_them, source)
        parts = [new for part in raw.parts for new in _filtered(lake, raw, part, change)]
        if parts != raw.parts:
            raw.parts = parts
            batches.write_manifest(lake, "raw", raw.batch_id, raw)
        in_use |= {part.key for part in parts}
    lake.delete(
        [
            key
            for key in lake.keys("raw")  # also what fetches that never finished have left
            if key not in in_use and not key.endswith("/manifest.json")
            if not (batch_id := batches.id_in(key)) or batches.began_at(batch_id) < began
        ]
    )


def _has_forgotten_names(lake: Lake, person: Person) -> bool:
    """An earlier attempt may have erased where an address was learnt. Only its hash is left."""
    marker, done = erasures.read(lake)
    known = marker.person(person)
    return any(erasure.marks & known and erasure.marks - known for erasure in done)


def _filtered(
    lake: Lake, raw: RawBatch, part: Part, change: Callable[[bytes], bytes]
) -> list[Part]:
    if part.entity != "orders":
        return [part]
    try:
        pages = list(batches.read_pages(lake, part))
    except Lost:
        lake.delete([part.key])  # it was of no use, and what is left of it cannot be searched
        return [part]
    filtered = [(change(body), at) for body, at in pages]
    if filtered == pages:
        return [part]
    writer = PartWriter(lake, raw.batch_id, part.entity, part.by_id)
    for page in filtered:
        writer.add(*page)
    return writer.finish()


def erase_staged(context: Context, person: Person) -> None:
    """In place. The checksums follow, in every record that has them."""
    lake = context.lake
    kinds = {key: Path(key).name.partition("-")[0] for key in lake.keys("staged")}
    keys = [key for key, kind in kinds.items() if kind in ("orders", "order_lines")]
    with scratch_engine(context.settings) as (engine, folder), ThreadPoolExecutor(2) as pool:
        engine.run("select 1")

        def erase(key: str) -> StagedFile | None:
            with closing(engine.sibling()) as db:
                return _blanked(lake, db, folder, key, OURS[kinds[key]], person)

        changed = {file.key: file for file in pool.map(erase, keys) if file}
    for batch_id in set(filter(None, map(batches.id_in, changed))):
        with suppress(Lost):
            if staged := batches.read_staged(lake, batch_id):
                batches.write_manifest(lake, "staged", batch_id, _with_files(staged, changed))
    ids = set(map(batches.id_in, changed))
    records = [ledger.load_key(*key) for key in ledger.load_keys(lake) if key[0] in ids]
    for key, load in ledger.read_each(lake, records, Load).items():
        if load and load.staged:
            load.staged = _with_files(load.staged, changed)
            ledger.write(lake, {key: load})


def _blanked(
    lake: Lake, db: Session, folder: Path, key: str, ours: tuple[schema.Column, ...], person: Person
) -> StagedFile | None:
    """None if the file has none of their orders. Its columns may be of an older declaration."""
    rows = db.sql("read_parquet({file}, hive_partitioning = 0)", file=lake.local_copy(key, folder))
    neutral = {column.name for column in ours if column not in schema.CUSTOMER}
    types = {name: kind for name, kind, *_ in db.tuples("describe from {rows}", rows=rows)}
    personal = [
        n for n, kind in types.items() if n not in neutral and not kind.startswith("DECIMAL")
    ]
    is_theirs = db.sql("order_id in {ids}", ids=person.order_ids)
    cases = {name: [f"when {is_theirs} then null"] for name in personal}
    changes = [is_theirs] if personal else []
    for name in (name for name in (*personal, "name") if types.get(name) == "VARCHAR"):
        for old, new in rewordings(db, rows, name, person).items():
            changes.append(db.sql("{column} = {old}", column=quote(name), old=old))
            case = db.sql("when {is_old} then {new}", is_old=changes[-1], new=new)
            cases.setdefault(name, []).append(case)
    if not changes or not db.tuples(Sql(f"from {rows} where {' or '.join(changes)} limit 1")):
        return None
    replaced = ", ".join(
        f"case {' '.join(whens)} else {quote(name)} end as {quote(name)}"
        for name, whens in cases.items()
    )
    query = Sql(f"select * replace ({replaced}) from {rows}")
    write_parquet(db, query, file := folder / uuid4().hex)
    content = file.read_bytes()
    lake.upload(key, file)
    return StagedFile(key, len(content), crc32(content))


def _with_files(staged: StagedBatch, changed: dict[str, StagedFile]) -> StagedBatch:
    for files in staged.files.values():
        files[:] = [changed.get(file.key, file) for file in files]
    return staged
