"""Follow a real move of the shop or the lake, once a published day shows that it is the same."""

from orders_pipeline.days import bounds
from orders_pipeline.errors import Cause, Problem, UsageError
from orders_pipeline.lake import ledger
from orders_pipeline.lake.ledger import Owner
from orders_pipeline.operations.reconcile.orders import share_that_matches
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.integrity import ownership
from orders_pipeline.warehouse.meta import LAKE, LAKE_ID, REBOUND, SOURCE, set_meta
from orders_pipeline.warehouse.setup import survey


def rebind(context: Context, reason: str, by: str) -> str:
    """Returns what was done."""
    if not (reason.strip() and by.strip()):
        raise UsageError("a rebind must say why, and who does it")
    settings, lake = context.settings, context.lake
    with context.warehouse.reading() as db:
        meta = survey(context.warehouse, db).meta
    owner, source = ownership.owner_of(lake), ownership.source_of(settings)
    try:
        ownership.refuse_strangers(settings, lake, meta)
        return f"Nothing has moved: the source is {source}."
    except Problem:
        has_records = bool(ledger.load_keys(lake))
    if has_records and LAKE_ID not in meta:
        raise Problem(
            Cause.OWNER,
            "the warehouse lacks what this lake records; run `orders restore` first",
        )
    if owner and has_records and owner.lake_id != meta[LAKE_ID]:
        raise Problem(
            Cause.OWNER,
            f"{lake.url('')} holds the record of another warehouse; choose another lake",
        )

    evidence = _same_shop(context) if LAKE_ID in meta else "nothing is published yet"
    lake_id = meta.get(LAKE_ID) or ownership.claim_lake(settings, lake).lake_id
    ledger.write(lake, {ledger.OWNER: Owner(lake_id, source)})
    if LAKE_ID in meta:
        with context.warehouse.writing() as db:
            ownership.bind(settings, lake, db, Owner(lake_id, source))
            was = f"was {meta[SOURCE]} with {meta[LAKE]}"
            set_meta(db, {REBOUND: f"{context.clock():%Y-%m-%d %H:%M} by {by}, {was}: {reason}"})
    done = f"Bound to {source} and {ownership.address_of(settings, lake)}: {evidence}."
    try:
        context.ready_warehouse  # noqa: B018 (a new lake gets the record)
    except Problem as problem:
        if problem.cause != Cause.DAMAGE:
            raise
        return f"{done} Now run `orders restore`: {problem}."
    return done


def _same_shop(context: Context) -> str:
    with context.warehouse.reading() as db:
        day = db.value("select max(order_day) from {ops}.days where orders > 0 and not is_lost")
    if not day:
        return "no order is published yet"
    with context.connect() as source:
        start = bounds(day, context.settings.zone)[0]
        if problem := context.source_of(day, source).out_of_reach(start, context.clock()):
            raise Problem(
                Cause.OWNER, f"{day}, the newest published day, cannot be compared: {problem}"
            )
        matching, published = share_that_matches(context, source, day)
    evidence = f"{matching:,} of the {published:,} orders published for {day} are the same there"
    if 2 * matching <= published:
        raise Problem(
            Cause.OWNER,
            f"only {evidence}, so this is another shop; give it a warehouse and a lake of its own",
        )
    return evidence
