"""Keep the tables that the `reporting` views look up, so that no query has to work them out.

They follow from the shelves alone, and change in the same transaction.

An order's *buyer* is its account, or for a guest its address. Its *customer* is that buyer, unless
accounts have used the guest's address too. `ops.first_orders` has the earliest order of each buyer
at each of their addresses, purchases before others, and those few orders say all that the facts say
of customers. So new orders only have to be compared with them. A buyer's other orders are read only
if their first one has been taken back.
"""

from collections.abc import Collection
from datetime import date
from pathlib import Path

from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.tables import (
    ADDRESS_OWNERS,
    DERIVED_TABLES,
    FIRST_ORDERS,
)
from orders_pipeline.storage.warehouse.templates import Templates

EVERY_ROW = Sql("true")

render = Templates(Path(__file__).with_name("sql")).render


def refresh(db: Session, days: Collection[date], order_ids: Sql | None = None) -> None:
    """Follow a change to the orders of these days: to all, or to those that a query names."""
    of_days = changed = db.sql("order_day in {days}", days=set(days))
    if order_ids:
        changed = Sql(f"{of_days} and order_id in ({order_ids})")
    refresh_sums(db, of_days)
    refresh_products(db, of_days, changed)
    refresh_customers(db, changed)


def rebuild(db: Session) -> None:
    """Fill the tables afresh."""
    for table in DERIVED_TABLES:
        db.run("delete from {table}", table=db.name(table))
    refresh_sums(db, EVERY_ROW)
    refresh_products(db, EVERY_ROW, EVERY_ROW)
    refresh_customers(db, EVERY_ROW)


def incomplete_tables(db: Session, lost: set[date]) -> list[str]:
    """Name the tables that lack rows. This reads the facts of all but lost days."""
    wanted = db.sql("not coalesce(order_day in {lost}, false)", lost=lost)
    return db.column(render(db, "incomplete", wanted=wanted))


def refresh_sums(db: Session, of_days: Sql) -> None:
    """Add up these days' orders again."""
    db.run(render(db, "replace_orders_sold", wanted=of_days))


def refresh_products(db: Session, of_days: Sql, changed: Sql) -> None:
    """Add up these days' products again, and share out the changes of their `changed` orders."""
    db.run(render(db, "replace_products_sold", wanted=of_days))
    db.temp("derived_adjustments", render(db, "adjustments", wanted=changed))
    db.run(render(db, "replace_adjusted_lines", changed=changed, of_days=of_days))


def refresh_customers(db: Session, changed: Sql) -> None:
    """Follow a change to the orders that meet a condition on `order_day` and `order_id`."""
    db.temp("customers_seen", render(db, "orders", wanted=changed))
    db.temp("customers_voided", render(db, "voided", changed=changed))
    db.temp("customers_moves", render(db, "moves"))
    db.run(render(db, "replace_first_orders"))
    db.analyze(db.name(FIRST_ORDERS))

    addresses = render(db, "addresses", changed=changed)
    db.temp("customers_owners", render(db, "owners", addresses=addresses))
    db.temp("customers_affected", render(db, "affected", addresses=addresses))
    db.run(render(db, "replace_owners", addresses=addresses))
    db.analyze(db.name(ADDRESS_OWNERS))

    db.temp("customers_misjudged", render(db, "misjudged"))
    db.run(render(db, "correct_new_customers"))
