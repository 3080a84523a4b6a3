"""Prune old batches. One that is newer than its day's published batch is always kept."""

from datetime import timedelta

from orders_pipeline.lake import batches
from orders_pipeline.lake.scratch import clear_abandoned
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.ledger import RENAMED_BATCHES
from orders_pipeline.steps.raw import OF_ORDERS
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.tables import LOADS

STAGING_TABLES = (
    *(f"{{raw}}.{table}" for table in OF_ORDERS),
    *("{staging}.int_superseded_records", "{ops}.batches"),
)


def prune(context: Context, db: Session) -> None:
    """A renamed batch goes at once, since an erasure would take its ids for other people's."""
    retention, now = context.settings.retention, context.clock()
    found = db.tuples(
        f"""select b._batch_id, false from {{ops}}.batches b
        join (select batch_day, max(_batch_id) as newest from {{ops}}.loads group by batch_day) l
            on l.batch_day = b.batch_day
        where b._load_ts < {{cutoff}} and b._batch_id <= l.newest
        union all select _batch_id, true from ({RENAMED_BATCHES}) as renamed""",
        cutoff=now - timedelta(days=retention.staging_days),
        loads=db.name(LOADS),
    )
    spent, renamed = {id_ for id_, _ in found}, {id_ for id_, is_renamed in found if is_renamed}
    for table in STAGING_TABLES if spent else ():
        db.run("delete from {table} where _batch_id in {ids}", table=db.sql(table), ids=spent)

    clear_abandoned(context.settings)

    newest = {}
    if retention.lake_days:
        newest = dict(db.tuples("select batch_day, max(_batch_id) from {ops}.loads group by 1"))
    cutoff = now - timedelta(days=retention.lake_days or 0)

    def is_spent(batch_id: str) -> bool:
        is_published = batch_id <= newest.get(batches.day_of(batch_id), "")
        return batch_id in renamed or (is_published and batches.began_at(batch_id) < cutoff)

    areas = ("raw", "staged") if newest or renamed else ()
    keys = [key for area in areas for key in context.lake.keys(area)]
    keys = [key for key in keys if (batch_id := batches.id_in(key)) and is_spent(batch_id)]
    # Manifests first, so that a batch is never seen with files missing.
    context.lake.delete(sorted(keys, key=lambda key: not key.endswith("manifest.json")))
