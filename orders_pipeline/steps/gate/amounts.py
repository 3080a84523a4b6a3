"""The gate's own checks of money: amounts that vanished, are unexplained, or are too large."""

from collections.abc import Iterator
from itertools import groupby
from operator import itemgetter

from orders_pipeline.core import schema
from orders_pipeline.core.money import with_currency
from orders_pipeline.core.plural import counted
from orders_pipeline.core.schema import OPTIONAL_AMOUNTS
from orders_pipeline.steps.gate.findings import WARNING_ROWS_KEPT, Finding
from orders_pipeline.steps.gate.tally import ADDS_UP, IS_INCOMPLETE, SIZE, Tally
from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.base import Row, names

# The report's sums are decimal(18,4), which ends at 10**14.
TOO_LARGE, WORTH_A_LOOK = 9 * 10**13, 10**12
STORED = names([*schema.ORDER, schema.ORDER_DAY])
Found = Iterator[tuple[str, Finding]]  # each with its batch's id


def check(db: Session, tallies: dict[str, Tally]) -> tuple[list[Row], list[tuple[str, Finding]]]:
    """Return rows for the quarantine, and findings. Look only for what the tallies point to."""
    ids, findings = list(tallies), list[tuple[str, Finding]]()
    if any(tally.unexplained for tally in tallies.values()):
        findings += _unexplained(db, ids)
    if sum(tally.size for tally in tallies.values()) >= WORTH_A_LOOK:
        findings += _too_large(db, ids)
    is_any_incomplete = any(tally.incomplete for tally in tallies.values())
    return _vanished(db, ids) if is_any_incomplete else [], findings


def _vanished(db: Session, ids: list[str]) -> list[Row]:
    """Find the versions that lack an amount, or a term of one, which their order had.

    A part of the total is not missed if the rest still adds up.
    """
    incomplete = db.sql(
        "from {raw}.orders where _batch_id in {ids} and {condition}",
        ids=ids,
        condition=IS_INCOMPLETE,
    )
    was_there = " ".join(
        f"when given._absent like '%{name}%' and abs(was.{name}) > abs(given.{name}) "
        + ("" if name == "refunded" else "and not given._adds_up ")
        + f"then '{name} was ' || cast(was.{name} as varchar(32))"
        for name in OPTIONAL_AMOUNTS
    )
    return db.rows(
        """select * from (
            select given._batch_id, given._record, given._ingested_at, given.order_id,
                given.updated_at, given.order_day, given.currency,
                {unknown} || case {was_there} end || ', and is now absent' as reason
            from (select *, {adds_up} as _adds_up {incomplete}) as given
            join (select {stored} from {marts}.fct_orders where {is_incomplete}
                union all select {stored} from {ops}.held_orders) as was
                on was.order_id = given.order_id and was.updated_at <= given.updated_at
            where not exists (select 1 from {staging}.int_superseded_records as superseded
                where superseded._batch_id = given._batch_id and superseded._record = given._record)
        ) as compared where reason is not null""",
        unknown=schema.UNKNOWN,
        was_there=Sql(was_there),
        stored=STORED,
        adds_up=ADDS_UP,
        incomplete=incomplete,
        is_incomplete=db.among("order_id", f"select order_id {incomplete}"),
    )


def _unexplained(db: Session, ids: list[str]) -> Found:
    gaps = db.sql(
        """select _batch_id, order_id, currency, max(_gap) as gap from {raw}.orders
        where _batch_id in {ids} and _gap is not null and status <> {deleted} group by 1, 2, 3""",
        ids=ids,
        deleted=schema.DELETED,
    )
    sums = "select _batch_id, currency, count(*), sum(gap) from ({gaps}) as gaps group by 1, 2"
    for batch_id, group in groupby(sorted(db.tuples(sums, gaps=gaps)), itemgetter(0)):
        rows = list(group)
        count = sum(orders for _, _, orders, _ in rows)
        money = ", ".join(with_currency(amount, currency) for _, currency, _, amount in rows)
        whole = f"the parts of {counted(count, 'order')} miss the total by {money}, now in `other`"
        yield batch_id, Finding("total_is_explained", whole)
    for batch_id, order_id, currency, gap in db.tuples(
        """select _batch_id, order_id, currency, gap from (
            select *, row_number() over (partition by _batch_id order by order_id) as place
            from ({gaps}) as gaps
        ) as numbered where place <= {most} order by 1, 2""",
        gaps=gaps,
        most=WARNING_ROWS_KEPT,
    ):
        detail = f"order {order_id} by {with_currency(gap, currency)}"
        yield batch_id, Finding("total_is_explained", detail, order_id)


def _too_large(db: Session, ids: list[str]) -> Found:
    """Yield the largest orders of each day and currency whose sums would not fit the report."""
    rows = db.tuples(
        """with arriving as (
            select _batch_id, order_id, order_day, currency, {size} as size
            from {staging}.int_orders_dedup where _batch_id in {ids}),
        sizes as (
            select order_day, currency, max(size) as size from (
                select order_id, order_day, currency, size from arriving
                union all
                select order_id, order_day, currency, {size}
                from (select {stored} from {marts}.fct_orders
                    union all select {stored} from {ops}.held_orders) as stored
                where order_day in (select order_day from arriving)
                    and order_id not in (select order_id from arriving where order_id is not null)
            ) as versions group by order_id, order_day, currency),
        overflowing as (
            select order_day, currency, max(size) as largest from sizes
            group by order_day, currency having sum(size) >= {limit})
        select _batch_id, order_id, arriving.order_day, arriving.currency from arriving
        join overflowing on overflowing.order_day = arriving.order_day
            and overflowing.currency = arriving.currency and arriving.size >= largest / 100""",
        size=SIZE,
        ids=ids,
        limit=TOO_LARGE,
        stored=STORED,
    )
    for batch_id, order_id, day, currency in rows:
        detail = f"with it, the {currency} sums of {day} need more than 14 digits"
        yield batch_id, Finding("sums_fit", detail, order_id)
