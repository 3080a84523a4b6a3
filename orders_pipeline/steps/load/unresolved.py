"""Keep `ops.unresolved_orders`: those in quarantine that nobody has mended or overridden yet."""

from collections import Counter
from datetime import date
from operator import itemgetter

from orders_pipeline.schema import NOT_IN_HISTORY, OVERRIDDEN, SAME_ID
from orders_pipeline.steps.gate.overrides import Accepted
from orders_pipeline.steps.load.plan import (
    FROM_HISTORY,
    histories,
    not_in_history,
    outranks,
    statement,
)
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.meta import note_quarantine
from orders_pipeline.warehouse.tables import UNRESOLVED, Tables

LACKED = (
    f"{NOT_IN_HISTORY}the API places it on a day of the history, which has no order with this id. "
    "If the history lacks orders, set source.history.complete: false and load that day again, or "
    "use `override --keep`; if it has them under other ids, set it to true"
)


def refresh(tables: Tables, db: Session) -> tuple[set[date], list[Row]]:
    """Once the shelves are written, return the days whose count changes, and the orders left."""
    before, now = db.rows("select * from {ops}.unresolved_orders"), _standing(tables, db)
    whole = itemgetter(*(column.name for column in UNRESOLVED.columns))
    if Counter(map(whole, before)) != Counter(map(whole, now)):
        db.run("delete from {ops}.unresolved_orders")
        db.insert(UNRESOLVED, now)
    note_quarantine(db)
    old, new = (Counter(map(itemgetter("order_day", "currency"), rows)) for rows in (before, now))
    return {day for day, _ in (old - new) + (new - old)}, now


def advice(rows: list[Row]) -> str:
    """Say what decides the orders whose identity is in doubt, by one example of each kind."""
    examples = {
        kind: f"Order {row['order_id']}: {row['reason'].removeprefix(kind)}."
        for row in reversed(rows)
        for kind in (SAME_ID, NOT_IN_HISTORY)
        if row["reason"].startswith(kind)
    }
    return " ".join(sorted(examples.values()))


def _standing(tables: Tables, db: Session) -> list[Row]:
    ((unusable, of_history),) = db.tuples(
        f"""select (select count(*) from load_unusable),
        (select count(*) from load_published where {FROM_HISTORY})"""
    )
    rows = _unusable(tables, db) if unusable else []
    named = {row["order_id"] for row in rows}
    if of_history:
        rows += [row for row in _of_doubtful_identity(tables, db) if row["order_id"] not in named]
    if not rows:
        return []
    accepted = Accepted(db)
    return [r for r in rows if not r["reason"].startswith(OVERRIDDEN) and not accepted.action(r)]


def _unusable(tables: Tables, db: Session) -> list[Row]:
    stored = (
        db.sql(
            """select _batch_id, order_id, order_day, currency, updated_at,
                _last_fetched_at as last_fetched_at, _trusted_at as last_trusted_at
            from {table} where {is_quarantined}""",
            table=db.name(shelf.orders),
            is_quarantined=db.among("order_id", "select order_id from load_unusable"),
        )
        for shelf in tables.shelves
    )
    return db.rows(
        statement("unresolved"),
        stored=Sql(" union all ".join(stored)),
        outranks=outranks(db),
        from_history=FROM_HISTORY,
    )


def _of_doubtful_identity(tables: Tables, db: Session) -> list[Row]:
    return db.rows(
        statement("unresolved_identities"),
        same_id=f"{SAME_ID}%",
        has_same_id=db.among("order_id", db.sql("select order_id from {ops}.published_quarantine")),
        reason=LACKED,
        has_whole_history=tables.has_whole_history,
        not_in_history=not_in_history(db, "_only_from_api"),
        histories=histories(db),
    )
