"""Carry out a load's plan: write the facts and the dimensions.

Nothing is updated in place. A changed order is taken off its shelf with all that belongs to it,
and its winning version is then put on the shelf where it belongs.
"""

from datetime import date

from orders_pipeline.steps.load.plan import Move, Plan, render
from orders_pipeline.storage import derived
from orders_pipeline.storage.ledger import load_log
from orders_pipeline.storage.warehouse import Session, Sql, adjustments, lines
from orders_pipeline.storage.warehouse.base import Row, names
from orders_pipeline.storage.warehouse.meta import PRODUCTS, note_count
from orders_pipeline.storage.warehouse.tables import DERIVED_COLUMNS, Shelf, Table, Tables


def facts(tables: Tables, db: Session, plan: Plan) -> None:
    """Move every changed order to the shelf that the plan gives it."""
    if plan.replaced:
        _clear_days(tables, db, plan.replaced)
    changes = [move for move in plan.moves if move.changed]
    for shelf in tables.shelves:
        _take_off(db, shelf, [move for move in changes if move.was_on == shelf.name])
    db.temp("load_adjusted", render(db, "adjusted", staged=plan.staged, ids=plan.ids))
    adjusted = db.column("select distinct goes_to from load_adjusted")
    for shelf in tables.shelves:
        for origin in sorted({move.comes_from for move in changes if move.goes_to == shelf.name}):
            if origin == "arriving":
                with db.joining_in_bulk():
                    _put_on_arriving(tables, db, shelf, plan, shelf.name in adjusted)
            else:
                _put_on_kept(tables, db, shelf, origin)
    for table in (tables.orders, tables.lines):
        db.analyze(db.name(table), "order_day", "order_id")


def _clear_days(tables: Tables, db: Session, days: set[date]) -> None:
    clear = "delete from {table} where order_day in {days} or order_day is null"
    for shelf in tables.shelves:
        for table in shelf.parts.values():
            db.run(clear, table=db.name(table), days=days)


def _take_off(db: Session, shelf: Shelf, moves: list[Move]) -> None:
    """Delete the changed orders from a shelf. Keep a copy if any of them still wins."""
    if not moves:
        return
    changed = render(db, "changed_rows", days={move.old_day for move in moves}, shelf=shelf)
    for part, table in shelf.parts.items():
        if any(move.comes_from == shelf.name for move in moves):
            keep = "select * from {table} where {changed}"
            db.temp(f"load_{shelf.name}_{part}", keep, table=db.name(table), changed=changed)
        db.run("delete from {table} where {changed}", table=db.name(table), changed=changed)


def _put_on_kept(tables: Tables, db: Session, shelf: Shelf, origin: str) -> None:
    """Put on a shelf the stored versions that were taken off the shelf `origin`."""
    for part, table in shelf.parts.items():
        statement = render(
            db,
            "insert_kept_orders" if table is shelf.orders else "insert_kept_lines",
            shelf=shelf,
            table=table,
            fields=tables.fields[part],
            derived=DERIVED_COLUMNS[part],
            kept=Sql(f"load_{origin}_{part}"),
            origin=origin,
        )
        db.run(statement)


def _put_on_arriving(
    tables: Tables, db: Session, shelf: Shelf, plan: Plan, has_adjustments: bool
) -> None:
    """Put on a shelf the winning versions that this load brings."""

    def sql(template: str, part: str) -> Sql:
        of_part = {"table": shelf.parts[part], "fields": tables.fields[part]}
        return render(db, template, shelf=shelf, staged=plan.staged, ids=plan.ids, **of_part)

    db.run(sql("insert_arriving_orders", "orders"))
    columns = [column.name for column in shelf.lines.columns]
    lines.insert(db, shelf.lines, sql("arriving_lines", "lines"), columns)
    if has_adjustments:
        orders = db.sql("(select * from load_adjusted where goes_to = {shelf})", shelf=shelf.name)
        adjustments.insert(db, shelf.adjustments, orders, plan.ids)
        db.run(sql("insert_arriving_adjustment_lines", "adjustment_lines"))


def derived_tables(db: Session, plan: Plan) -> None:
    """Bring what the views look up in line with the shelves, once those are written."""
    changed = None if plan.replaced else Sql("select order_id from load_plan where changed")
    derived.refresh(db, plan.written_days | plan.lost, changed)


def dimensions(tables: Tables, db: Session, plan: Plan, stamp: Row) -> None:
    """Replace each customer and product of which this load brings a newer version."""
    products = "products" if tables.has_catalogue else "products_sold"
    if plan.renamed_days:
        db.run(
            f"delete from {{marts}}.dim_products where _batch_id in ({load_log.RENAMED_BATCHES})",
            loads=Sql("load_published"),
        )
    for table, members in ((tables.customers, "customers"), (tables.products, products)):
        db.temp("load_members", render(db, members, ids=plan.ids, staged=plan.staged))
        _replace_members(db, table, stamp)
    note_count(db, PRODUCTS, "select count(*) from {marts}.dim_products")


def forget_parted_customers(tables: Tables, db: Session, plan: Plan) -> None:
    """Delete the customers who have lost their last order to this load."""
    has_versions = len(plan.ids) > 1 or any(move.was_on for move in plan.moves)
    if plan.renamed_days:
        forget_customers(tables, db, Sql("true"))
    elif has_versions:
        parted = db.column(render(db, "parted_customers", ids=plan.ids, staged=plan.staged))
        if parted:
            forget_customers(tables, db, db.sql("customer_id in {ids}", ids=parted))


def forget_customers(tables: Tables, db: Session, among: Sql) -> None:
    """Delete the customers who meet this condition, and whom no order names any more."""
    forgotten = render(db, "forgotten_customers", shelves=tables.shelves, among=among)
    db.temp("load_forgotten", forgotten)
    db.run("delete from {marts}.dim_customers where customer_id in (select * from load_forgotten)")


def _replace_members(db: Session, table: Table, stamp: Row) -> None:
    parts = {"table": db.name(table), "key": Sql(table.key[0]), "fields": names(table.unstamped)}
    db.run("delete from {table} where {key} in (select {key} from load_members)", **parts)
    db.run(
        """insert into {table} ({fields}, _load_id, _load_ts)
        select {fields}, {_load_id}, {_load_ts} from load_members""",
        **parts,
        **stamp,
    )
