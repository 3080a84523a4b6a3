"""A person in the warehouse's own tables."""

import re
from collections.abc import Collection, Iterable

from orders_pipeline import schema
from orders_pipeline.privacy.addresses import folded
from orders_pipeline.privacy.erasures import Person
from orders_pipeline.schema import Column
from orders_pipeline.steps import integrity, ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.warehouse import Session, Sql, totals
from orders_pipeline.warehouse.base import quote
from orders_pipeline.warehouse.tables import TODAY, Tables

# Engines, and their locales, disagree on the lower case of all other letters, and of an İ.
UNSURE = re.compile("[^a-hj-z0-9.@+-]+")


def holds_any(db: Session, columns: Iterable[str], person: Person) -> Sql:
    """Whether one of these text columns may have one of their addresses in it. Python decides."""
    tests = (
        db.sql(
            "lower({column}) like {sure}", column=quote(column), sure=UNSURE.sub("%", f" {one} ")
        )
        for column in columns
        for one in person.addresses.spellings
    )
    return Sql(f"({' or '.join(tests) or 'false'})")


def rewordings(db: Session, rows: Sql, column: str, person: Person) -> dict[str, str]:
    """The column's texts that have their address, each with what it becomes."""
    query = "select distinct {column} from {rows} where {mentions}"
    mentions = holds_any(db, [column], person)
    texts = db.column(query, column=quote(column), rows=rows, mentions=mentions)
    reworded = zip(texts, map(person.addresses.struck_from, texts), strict=True)
    return {old: new for old, new in reworded if new != old}


def people(tables: Tables, db: Session, person: Person) -> list[Person]:
    rows = db.tuples(
        """select email, customer_id, order_id from {raw}.orders
        where customer_id in {ids} or {mentions}
        union select email, customer_id, null from {marts}.dim_customers
        where customer_id in {ids} or {mentions}""",
        ids=person.customer_ids,
        mentions=holds_any(db, ["email"], person),
    )
    for table in (*(shelf.orders for shelf in tables.shelves), TODAY):
        query = "select null, customer_id, order_id from {table} where customer_id in {ids}"
        rows += db.tuples(query, table=db.name(table), ids=person.customer_ids)
    return [
        each
        for each in (Person.of(*row) for row in rows)
        if each.emails & person.emails or each.customer_ids & person.customer_ids
    ]


def erase(context: Context, db: Session, person: Person) -> None:
    """The ledger is told what the changed days now add up to, as after a load."""
    tables, extra = context.tables, context.tables.extra_fields
    days = {
        day
        for shelf in tables.shelves
        for table in (shelf.orders, shelf.lines)
        for day in db.column(
            "select distinct order_day from {table} where order_id in {ids} or {mentions}",
            table=db.name(table),
            ids=person.order_ids,
            mentions=holds_any(db, _free_texts(table.columns, extra), person),
        )
    }
    days -= ledger.lost_days(db)
    integrity.refuse_damaged_days(tables, db, days)
    blank(tables, db, person)
    sequence, now = ledger.next_sequence(db), totals.measure(db, tables, days)
    ledger.amend(db, {day: now[day] for day in days}, sequence)
    ledger.touch(db, days, sequence, context.stamp())


def blank(tables: Tables, db: Session, person: Person) -> None:
    mentions = rewordings(db, db.name(tables.customers), "email", person)
    db.run(
        "delete from {marts}.dim_customers where customer_id in {ids} or email in {emails}",
        ids=person.customer_ids,
        emails=[email for email in mentions if folded(email) in person.emails],
    )
    for table in (table for table in tables.all if schema.ORDER_ID in table.columns):
        personal = personal_columns(table.columns, tables.extra_fields)
        if nulls := ", ".join(f"{quote(name)} = null" for name in personal):
            update = "update {table} set {nulls} where order_id in {ids}"
            db.run(update, table=db.name(table), nulls=Sql(nulls), ids=person.order_ids)
    for table in (table for table in tables.all if person.emails):
        for name in _free_texts(table.columns, tables.extra_fields):
            for old, new in rewordings(db, db.name(table), name, person).items():
                update = "update {table} set {column} = {new} where {column} = {old}"
                db.run(update, table=db.name(table), column=quote(name), old=old, new=new)
    db.run(  # a project's own test may show any column
        """update {audit}.failures set detail = 'erased'
        where order_id in {ids} or detail in {details}""",
        ids=person.order_ids,
        details=list(rewordings(db, db.sql("{audit}.failures"), "detail", person)),
    )


def personal_columns(columns: Collection[Column], extra: Collection[str]) -> list[str]:
    return [
        c.name for c in columns if c in schema.CUSTOMER or (c.name in extra and c.kind != "decimal")
    ]


def _free_texts(columns: Iterable[Column], extra: Collection[str]) -> list[str]:
    """A line's name may hold an address too, as a gift card's does."""
    return [c.name for c in columns if c.kind == "text" and c.name in ("name", "email", *extra)]
