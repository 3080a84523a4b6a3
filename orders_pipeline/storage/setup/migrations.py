"""MIGRATIONS[n] takes a warehouse from version n + 1 to the next.

New tables and columns are created before they run. `is_damaged` says that some were lost.
"""

from collections.abc import Callable
from datetime import date
from pathlib import Path

from orders_pipeline.core import rules
from orders_pipeline.storage import derived
from orders_pipeline.storage.ledger import batch_log, totals
from orders_pipeline.storage.warehouse import adjustments, lines
from orders_pipeline.storage.warehouse.base import Session, Sql, names, quote
from orders_pipeline.storage.warehouse.contents import contents
from orders_pipeline.storage.warehouse.meta import note_quarantine
from orders_pipeline.storage.warehouse.tables import (
    DAYS,
    DERIVED_COLUMNS,
    TOUCHED_DAYS,
    Shelf,
    Tables,
)
from orders_pipeline.storage.warehouse.templates import Templates

DERIVED_OF_LINES = [column.name for column in DERIVED_COLUMNS["lines"]]
DAYS_AT_A_TIME = 14  # so that no statement grows with the history

render = Templates(Path(__file__).with_name("sql")).render


def _to_version_2(db: Session, tables: Tables, is_damaged: bool) -> None:
    db.run(
        """insert into {ops}.published_quarantine ({columns}) select {columns} from {ops}.quarantine
        where _batch_id in (select _batch_id from {ops}.loads)""",
        columns=names(tables.quarantine.columns),
    )
    note_quarantine(db)
    _hold_back_part_days_and_outdated_versions(db, tables)
    for shelf in tables.shelves:
        refunded = "(select *, 0 as _record from {table} where refunded <> 0)"
        adjustments.insert(db, shelf.adjustments, db.sql(refunded, table=db.name(shelf.orders)), [])
    db.run("update {marts}.dim_products set product_key = sku")
    db.drop_index(tables.products, "dim_products_sku_idx")  # variants can share a SKU
    repairs = db.column("select _batch_id from {ops}.batches where repair")
    db.run("update {ops}.loads set load_seq = 0")
    db.run("update {ops}.loads set repair = true where _batch_id in {repairs}", repairs=repairs)
    found = totals.measure(db, tables, None)
    published = db.column("select distinct batch_day from {ops}.loads")
    totals.record(db, {day: found[day] for day in {*found, *published}}, sequence=0)
    if is_damaged:
        db.run("update {ops}.days set orders = null")

    kept = "select order_id from {ops}.overrides where action = 'kept'"
    facts = (db.name(tables.orders), db.name(tables.lines))
    for (_, order_id), content in contents(db, *facts, db.sql(f"order_id in ({kept})")).items():
        db.run(
            """update {ops}.overrides set content = {content}
            where order_id = {id} and action = 'kept'""",
            content=content,
            id=order_id,
        )


def _hold_back_part_days_and_outdated_versions(db: Session, tables: Tables) -> None:
    db.temp(
        "leaving",
        """select order_id, order_day from {marts}.fct_orders
        where order_day not in (select batch_day from {ops}.loads)
        union
        select facts.order_id, facts.order_day from {marts}.fct_orders as facts
        join {ops}.published_quarantine as unusable on unusable.order_id = facts.order_id
        where unusable._ingested_at >= facts._last_fetched_at""",
    )
    facts, held, _ = tables.shelves
    for source, target in ((facts.orders, held.orders), (facts.lines, held.lines)):
        rows = db.sql(
            "{table} where order_id in (select order_id from leaving)", table=db.name(source)
        )
        move = "insert into {target} ({columns}) select {columns} from {rows}"
        db.run(move, target=db.name(target), columns=names(target.columns), rows=rows)
        db.run("delete from {rows}", rows=rows)
    _report_again(db, db.column("select distinct order_day from leaving"))


def _to_version_3(db: Session, tables: Tables, is_damaged: bool) -> None:
    """Add the checksum of keys to the digests that still hold, and count no return as an order."""
    for check in (batch_log.SCHEMA, batch_log.DELETIONS):  # a verdict was stored only as prose
        db.run(
            "update {ops}.batches set blocked_by = {check} where reasons like {start}",
            check=check,
            start=f"{check}: %",
        )
    rows = totals.recorded(db, None)
    found, differing = totals.compare(db, tables, None, rows)
    sound = [d for d, row in rows.items() if not (d in differing or row["is_lost"] or is_damaged)]
    db.run("delete from {ops}.days where order_day in {days}", days=sound)
    db.insert(DAYS, [rows[day] | found[day].as_row() for day in sound])
    returns = """select distinct order_day from {marts}.fct_orders
        where not ({is_purchase}) and order_day in {days}"""
    _report_again(db, db.column(returns, is_purchase=Sql(rules.IS_PURCHASE), days=sound))


def _to_version_4(db: Session, tables: Tables, is_damaged: bool) -> None:
    """Work out for the stored orders what a load now does for those that it brings."""
    on_shelves = (f"select distinct order_day from {db.name(s.orders)}" for s in tables.shelves)
    days = sorted({day for (day,) in db.all_of(on_shelves) if day})
    for start in range(0, len(days), DAYS_AT_A_TIME):
        some = days[start : start + DAYS_AT_A_TIME]
        for shelf in tables.shelves:
            _derive_columns(db, shelf, db.sql("order_day in {days}", days=some))
        derived.refresh(db, some)


def _derive_columns(db: Session, shelf: Shelf, of_days: Sql) -> None:
    parts = {"orders": db.name(shelf.orders), "lines": db.name(shelf.lines), "of_days": of_days}
    db.run(render(db, "derive_columns_of_orders", **parts))
    # With the columns of extra fields that are no longer declared.
    columns = db.columns_of(db.sql("select * from {lines}", **parts))
    kept = [quote(name) for name in columns if name not in DERIVED_OF_LINES]
    db.temp("old_lines", render(db, "lines_with_their_order", kept=kept, **parts))
    db.run("delete from {lines} where {of_days}", **parts)
    lines.insert(db, shelf.lines, Sql("select * from old_lines"), columns)


def _to_version_5(db: Session, tables: Tables, is_damaged: bool) -> None:
    derived.refresh_sums(db, derived.EVERY_ROW)


def _report_again(db: Session, days: list[date]) -> None:
    sequence = db.value("select coalesce(max(load_seq), 0) + 1 from {ops}.touched_days")
    db.insert(TOUCHED_DAYS, [{"load_seq": sequence, "order_day": day} for day in days])


MIGRATIONS: list[Callable[[Session, Tables, bool], None]] = [
    _to_version_2,
    _to_version_3,
    _to_version_4,
    _to_version_5,
]
