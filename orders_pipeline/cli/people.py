"""Commands about a customer's personal data."""

from typing import TYPE_CHECKING
from uuid import uuid4

import click

from orders_pipeline.cli import shared
from orders_pipeline.cli.shared import command, say, show
from orders_pipeline.errors import Cause, Problem, UsageError

if TYPE_CHECKING:
    from orders_pipeline.settings import Settings


@command(scope="all")
@click.option("--email", help="In any letter case. It also finds their orders as a guest.")
@click.option("--customer", help="The shop's id of the customer.")
@click.option("--reason", required=True, help="Why, such as a ticket's number. It is kept.")
@click.option("--by", default=shared.who, help="Who does it. Default: your user name.")
@click.option("--yes", is_flag=True, help="Do not ask first.")
def erase(
    shops: "list[Settings]",
    email: str | None,
    customer: str | None,
    reason: str,
    by: str,
    yes: bool,
) -> int:
    """Remove a person from every table and lake file, and keep the money."""
    from orders_pipeline.operations import erase as erasure
    from orders_pipeline.privacy.erasures import Person
    from orders_pipeline.steps.context import Context

    email, customer = (email or "").strip(), (customer or "").strip()
    if bool(email) == bool(customer) or (email and "@" not in email.strip("@")):
        raise UsageError("give either --email, with an address, or --customer")
    if customer and len(shops) > 1:
        raise UsageError("a customer's id means something in one shop only; add --shop")
    contexts = [Context(shop, f"erase-{uuid4()}", say=say) for shop in shops]
    plans = erasure.find_in_all(contexts, Person.of(email, customer, None))
    for shop, plan in zip(shops, plans, strict=True):
        show(f"{shop.shop}: " * shop.is_one_of_several + plan.summary)
    if not (yes or _is_confirmed()):
        say("Nothing was erased. Add --yes to do it.")
        return 1

    records = [erasure.record(c, plan, reason, by) for c, plan in zip(contexts, plans, strict=True)]
    for shop in shops:
        _refuse_while_running(shop)
    left = []
    for context, plan, record in zip(contexts, plans, records, strict=True):
        left += erasure.carry_out(context, plan.person)
        show(f"Recorded as {context.lake.url(record.key)}.")
    if left:
        say(f"The person can still be found in: {', '.join(left[:20])}.")
        say("Rebuild your own models with `orders dbt build --full-refresh`, and then erase again.")
        return 1
    if not any(plan.person.order_ids for plan in plans):
        say("No order was found to be theirs, so check the spelling. Where emails are not stored,")
        say("only --customer finds them. Later fetches leave this person out all the same.")
        return 1
    show("Searched every table and lake file: nothing of the person is left.")
    return 0


def _is_confirmed() -> bool:
    try:
        return click.confirm("Erase?", err=True)
    except (click.Abort, OSError):  # nobody is there to answer
        return False


def _refuse_while_running(shop: "Settings") -> None:
    """A run that began before the record was written may still store the person."""
    from orders_pipeline.local.in_place import reap
    from orders_pipeline.runs import lookup

    reap(instance := shared.instance_of(shop), shop)
    for run in (record.dagster_run for record in lookup.unfinished(instance, shop)):
        if run.status in lookup.WORKING:
            raise Problem(
                Cause.TOO_SOON,
                f"the erasure is recorded, but run {run.run_id[:8]} is under way; "
                "repeat this command when it has ended",
            )
