"""Carry out a load's plan: write the facts and the dimensions.

Nothing is updated in place. A changed order is taken off its shelf with its lines, and its
winning version is then put on the shelf where it belongs.
"""

from orders_pipeline import rules
from orders_pipeline.steps.load.plan import Move, Plan, statement
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row, names
from orders_pipeline.warehouse.meta import PRODUCTS, set_meta
from orders_pipeline.warehouse.tables import Shelf, Table, Tables


def facts(tables: Tables, db: Session, plan: Plan) -> None:
    for shelf in tables.shelves if plan.replaced else ():
        for table in (shelf.orders, shelf.lines):
            clear = "delete from {table} where order_day in {days} or order_day is null"
            db.run(clear, table=db.name(table), days=plan.replaced)
    changes = [move for move in plan.moves if move.changed]
    for shelf in tables.shelves:
        _take_off(db, shelf, [move for move in changes if move.was_on == shelf.name])
    for shelf in tables.shelves:
        for origin in sorted({move.comes_from for move in changes if move.goes_to == shelf.name}):
            _put_on(tables, db, shelf, origin, plan.ids)
    for table in (tables.orders, tables.lines):
        db.analyze(db.name(table), "order_day", "order_id")


def _take_off(db: Session, shelf: Shelf, moves: list[Move]) -> None:
    """If a version on this shelf still wins, the rows are kept in a temporary table first."""
    if not moves:
        return
    changed = db.sql(statement("changed_rows"), days={m.old_day for m in moves}, shelf=shelf.name)
    for part, table in (("orders", shelf.orders), ("lines", shelf.lines)):
        if any(move.comes_from == shelf.name for move in moves):
            keep = "select * from {table} where {changed}"
            db.temp(f"load_{shelf.name}_{part}", keep, table=db.name(table), changed=changed)
        db.run("delete from {table} where {changed}", table=db.name(table), changed=changed)


def _put_on(tables: Tables, db: Session, shelf: Shelf, origin: str, ids: list[str]) -> None:
    kind = "arriving" if origin == "arriving" else "kept"
    for part, table, fields in (
        ("orders", shelf.orders, tables.order_fields),
        ("lines", shelf.lines, tables.line_fields),
    ):
        db.run(
            statement(f"insert_{kind}_{part}"),
            table=db.name(table),
            columns=names(table.columns),
            fields=names(fields, "version."),
            kept=Sql(f"load_{origin}_{part}"),
            origin=origin,
            shelf=shelf.name,
            ids=ids,
        )


def dimensions(tables: Tables, db: Session, ids: list[str], stamp: Row) -> None:
    newest_first = Sql(rules.NEWEST_FIRST)
    for table, members in ((tables.customers, "customers"), (tables.products, "products")):
        db.temp("load_members", statement(members), ids=ids, newest_first=newest_first)
        _replace_members(db, table, stamp)
    set_meta(db, {PRODUCTS: str(db.value("select count(*) from {marts}.dim_products"))})


def _replace_members(db: Session, table: Table, stamp: Row) -> None:
    parts = {"table": db.name(table), "key": Sql(table.key[0]), "fields": names(table.unstamped)}
    db.run("delete from {table} where {key} in (select {key} from load_members)", **parts)
    db.run(
        """insert into {table} ({fields}, _load_id, _load_ts)
        select {fields}, {_load_id}, {_load_ts} from load_members""",
        **parts,
        **stamp,
    )
