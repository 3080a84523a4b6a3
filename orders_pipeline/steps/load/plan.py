"""Decide, for every order that a load could affect, which version stands and where.

The result depends only on which batches are published, never on their order.
"""

from collections import Counter
from dataclasses import dataclass
from datetime import date, datetime
from pathlib import Path

from orders_pipeline import rules
from orders_pipeline.schema import DELETED
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.tables import Tables

NEVER = datetime(1970, 1, 1)


def statement(name: str) -> str:
    return (Path(__file__).with_name("sql") / f"{name}.sql").read_text()


@dataclass(frozen=True)
class Move:
    """A number of orders that the plan treats alike. sql/plan.sql explains the fields."""

    batch_id: str
    order_day: date
    comes_from: str
    was_on: str | None
    old_day: date | None
    goes_to: str
    changed: bool
    orders: int

    @property
    def is_deletion(self) -> bool:
        return (self.was_on, self.goes_to) == ("facts", "deleted")


@dataclass(frozen=True)
class Plan:
    """A summary. The plan itself is the temporary table `load_plan`, one row per order."""

    batches: list[Row]
    moves: list[Move]
    accounts: dict[str, dict[str, int]]  # where each batch's records go

    @property
    def ids(self) -> list[str]:
        return [batch["_batch_id"] for batch in self.batches]

    @property
    def days(self) -> list[date]:
        return [batch["batch_day"] for batch in self.batches]

    @property
    def touched_days(self) -> set[date]:
        moved = [move for move in self.moves if move.comes_from != move.goes_to]
        return {*self.days, *(day for m in moved for day in (m.order_day, m.old_day) if day)}


def make_plan(tables: Tables, db: Session, batches: list[Row]) -> Plan:
    ids = [batch["_batch_id"] for batch in batches]
    db.temp("load_arriving", statement("arriving"), ids=ids, deleted=DELETED)
    stored = [
        db.sql(
            statement("stored"),
            shelf=shelf.name,
            table=db.name(shelf.orders),
            days=[batch["batch_day"] for batch in batches],
            is_arriving=db.among("order_id", "select order_id from load_arriving"),
            deleted=DELETED,
        )
        for shelf in tables.shelves
    ]
    db.temp("load_stored", Sql("union all\n".join(stored)))
    db.temp(
        "load_plan",
        statement("plan"),
        ids=ids,
        repairs=[batch["_batch_id"] for batch in batches if batch["repair"]],
        newest_first=Sql(rules.NEWEST_FIRST),
        never=NEVER,
    )
    moves = [Move(*row) for row in db.tuples(statement("moves"))]
    return Plan(batches, moves, _accounts(db, ids, moves))


def _accounts(db: Session, ids: list[str], moves: list[Move]) -> dict[str, dict[str, int]]:
    counts = Counter({(kind, id_): n for kind, id_, n in db.tuples(statement("counts"), ids=ids)})
    for move in moves:
        if move.comes_from == "arriving":
            counts["won", move.batch_id] += move.orders
    return {
        id_: {
            "published": counts["won", id_],
            "superseded": counts["arrived", id_] - counts["won", id_] + counts["repeated", id_],
            "quarantined": counts["quarantined", id_],
        }
        for id_ in ids
    }
