"""Remove a person from every table and lake file, and keep the money.

The record is written first, so that later fetches leave the person out and a second attempt knows
their orders. `files` and `tables` can then be done any number of times, and `proof` searches both.
"""

from dataclasses import dataclass
from uuid import uuid4

from orders_pipeline.errors import UsageError
from orders_pipeline.lake import ledger
from orders_pipeline.lake.scratch import clear_abandoned
from orders_pipeline.operations.erase import files, proof, tables
from orders_pipeline.privacy import erasures
from orders_pipeline.privacy.addresses import folded
from orders_pipeline.privacy.erasures import Erasure, Marker, Person
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.export import export
from orders_pipeline.steps.integrity import records
from orders_pipeline.steps.report import report


@dataclass(frozen=True)
class Plan:
    person: Person
    marker: Marker
    earlier: Erasure | None  # of the same person; it may not have finished
    batches: int  # that hold their orders

    @property
    def summary(self) -> str:
        person = self.person
        known_as = ", ".join(
            [*sorted(person.emails), *(f"customer {c}" for c in sorted(person.customer_ids))]
        )
        return (
            f"This erases {known_as[:1000]} from {len(person.order_ids):,} order(s), in the "
            f"warehouse, the exports and {self.batches:,} batch(es) of the lake, and from every "
            "later fetch.\n"
            "The orders keep their ids, times, products and amounts. It cannot be undone."
        )


def find(context: Context, asked: Person) -> Plan:
    """Theirs are the accounts that have used the address, and the addresses of those accounts."""
    marker, done = erasures.read(context.lake)
    earlier = next((erasure for erasure in done if erasure.marks & marker.person(asked)), None)
    person = Person(
        {*asked.emails}, {*asked.customer_ids}, {*(earlier.order_ids if earlier else ())}
    )

    def search() -> tuple[list[Person], int]:
        with context.ready_warehouse.reading() as db:
            in_tables = tables.people(context.tables, db, person)
        in_lake, batches = files.people(context, person)
        return [*in_tables, *in_lake], batches

    found, batches = search()
    if accounts := {id_ for each in found for id_ in each.customer_ids} - person.customer_ids:
        person.customer_ids |= accounts
        found, batches = search()
    if addresses := {email for each in found for email in each.emails} - person.emails:
        person.emails |= addresses
        found, batches = search()
    person.order_ids.update(*(each.order_ids for each in found))
    return Plan(person, marker, earlier, batches)


def find_in_all(shops: list[Context], asked: Person) -> list[Plan]:
    """An address that one shop knows to be theirs is theirs in the others too."""
    plans = [find(shop, asked) for shop in shops]
    emails = set[str]().union(*(plan.person.emails for plan in plans))
    return [
        plan if plan.person.emails == emails else find(shop, Person(emails, asked.customer_ids))
        for shop, plan in zip(shops, plans, strict=True)
    ]


def record(context: Context, plan: Plan, reason: str, by: str) -> Erasure:
    if not (reason.strip() and by.strip()):
        raise UsageError("an erasure must say why, and who does it")
    if any(email in folded(f"{reason} {by}") for email in plan.person.emails):
        raise UsageError(
            "the reason is kept, so it must not name the person; give a ticket's number"
        )
    marker = erasures.keep_key(context.lake, plan.marker)
    erasure = plan.earlier or Erasure(uuid4().hex[:12], context.clock(), by, reason, set(), set())
    erasure.marks |= marker.person(plan.person)
    erasure.order_ids |= plan.person.order_ids
    ledger.write(context.lake, {erasure.key: erasure})
    return erasure


def carry_out(context: Context, person: Person) -> list[str]:
    """Returns the places in which the person can still be found."""
    with context.ready_warehouse.writing() as db:
        tables.erase(context, db, person)
    with context.warehouse.writing() as db:
        records.copy_to_lake(db, context.lake, records.in_lake(context.lake))
        files.erase_staged(context, person)
        files.erase_raw(context, person)
    clear_abandoned(context.settings)
    catch_up(context)
    return [*proof.in_tables(context, person), *proof.in_lake(context, person)]


def catch_up(context: Context) -> None:
    if ledger.load_keys(context.lake):
        report(context, []).raise_any()
        export(context, []).raise_any()
