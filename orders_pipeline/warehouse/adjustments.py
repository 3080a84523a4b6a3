"""An order's dated changes, as they are stored: complete, and with every part named."""

from orders_pipeline import rules, schema
from orders_pipeline.warehouse.base import Session, Sql, names
from orders_pipeline.warehouse.tables import Table

UNDATED = "undated"  # the id of what was refunded beyond the changes that the source lists
PARTS = ("tax", "shipping", "other")
INSERT = """
insert into {table} ({columns})
select {columns} from (
    select
        *,
        refunded - refunded_tax - refunded_shipping - refunded_other as returns,
        {charged} as charged
    from (
        select
            orders.order_id, orders.status, orders.currency, orders.order_day,
            orders._batch_id, orders._ingested_at, orders._load_id, orders._load_ts,
            adjustment_id, kind, adjusted_at, adjustment_day, is_estimated, changes.refunded,
            {refunded_parts}, {charged_parts}
        from (
            select _batch_id, _record, order_id, {listed_columns} from {listed} as listed
            union all
            select
                orders._batch_id, orders._record, orders.order_id, {undated}, 'refund',
                updated_at, refunded - coalesce(explained, 0), {no_parts}, {updated_on}, true
            from {orders} as orders
            left join (
                select _batch_id, _record, sum(refunded) as explained
                from {listed} as listed group by _batch_id, _record
            ) as sums on sums._batch_id = orders._batch_id and sums._record = orders._record
            where refunded <> coalesce(explained, 0)
        ) as changes
        join {orders} as orders on orders.order_id = changes.order_id
            and orders._batch_id = changes._batch_id and orders._record = changes._record
    ) as named
) as complete"""
# A refund that names no parts is of goods, unless it is for the whole order.
PART = """case when changes.refunded = orders.total
        and coalesce(refunded_tax, refunded_shipping, refunded_other) is null
        and changes.refunded <> 0
    then orders.{part} else coalesce(refunded_{part}, 0) end as refunded_{part}"""


def insert(db: Session, table: Table, orders: Sql, ids: list[str]) -> None:
    """For these versions of orders, whose listed changes are in those batches of `raw`."""
    charged = {part: f"charged_{part}" for part in rules.TOTAL_PARTS}
    db.run(
        INSERT,
        table=db.name(table),
        columns=names(table.columns),
        orders=orders,
        listed=db.sql("(select * from {raw}.adjustments where _batch_id in {ids})", ids=ids),
        listed_columns=names([*schema.ADJUSTMENT, *schema.ADJUSTMENT_DATING]),
        undated=UNDATED,
        no_parts=Sql(", ".join(["null"] * len(PARTS) + ["0"] * len(charged))),
        updated_on=db.local_day("updated_at"),
        refunded_parts=Sql(", ".join(PART.format(part=part) for part in PARTS)),
        charged_parts=Sql(", ".join(charged.values())),
        charged=Sql(rules.added_up(charged)),
    )
