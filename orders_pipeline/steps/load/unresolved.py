"""Keep `ops.unresolved_orders`: those in quarantine that nobody has mended or overridden yet."""

from collections import Counter
from datetime import date
from operator import itemgetter

from orders_pipeline.schema import OVERRIDDEN
from orders_pipeline.steps.gate.overrides import Accepted
from orders_pipeline.steps.load.plan import FROM_HISTORY, outranks, statement
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.meta import note_quarantine
from orders_pipeline.warehouse.tables import UNRESOLVED, Tables


def refresh(tables: Tables, db: Session) -> tuple[set[date], bool]:
    """After the shelves are written. The days whose count changes, and whether any is left."""
    before, now = db.rows("select * from {ops}.unresolved_orders"), _standing(tables, db)
    whole = itemgetter(*(column.name for column in UNRESOLVED.columns))
    if Counter(map(whole, before)) != Counter(map(whole, now)):
        db.run("delete from {ops}.unresolved_orders")
        db.insert(UNRESOLVED, now)
    note_quarantine(db)
    old, new = (Counter(map(itemgetter("order_day", "currency"), rows)) for rows in (before, now))
    return {day for day, _ in (old - new) + (new - old)}, bool(now)


def _standing(tables: Tables, db: Session) -> list[Row]:
    if not db.tuples("select 1 from load_unusable limit 1"):
        return []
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
    rows = db.rows(
        statement("unresolved"),
        stored=Sql(" union all ".join(stored)),
        outranks=outranks(db),
        from_history=FROM_HISTORY,
    )
    accepted = Accepted(db)
    return [r for r in rows if not r["reason"].startswith(OVERRIDDEN) and not accepted.action(r)]
