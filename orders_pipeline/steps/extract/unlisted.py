"""Ask the source for the day's stored orders that no listing held. An answer keeps an order."""

from concurrent.futures import Executor

from orders_pipeline import rules
from orders_pipeline.lake import batches
from orders_pipeline.lake.batches import Part, PartWriter
from orders_pipeline.sources import Source
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.extract.listing import Listing

AT_A_TIME = 100


def fetch_unlisted(
    context: Context, source: Source, batch_id: str, listings: list[Listing], pool: Executor
) -> list[Part]:
    if not (
        source.settings.order_path and source.filters_created and context.warehouse.is_prepared
    ):
        return []
    with context.warehouse.reading() as db:
        stored = db.column(
            """select order_id from {marts}.fct_orders where order_day = {day}
            union all select order_id from {ops}.held_orders where order_day = {day}""",
            day=batches.day_of(batch_id),
        )
    listed = set().union(*(listing.ids for listing in listings))
    missing = [order_id for order_id in stored if hash(order_id) not in listed]
    writer, silent = PartWriter(context.lake, batch_id, "orders", by_id=True), 0
    for start in range(0, len(missing), AT_A_TIME):
        for page in pool.map(source.by_id, missing[start : start + AT_A_TIME]):
            if page:
                writer.add(context.privacy.page(source, page.body), page.fetched_at)
            silent += not page
        if rules.is_mass_deletion(silent, len(stored)):  # the load will refuse it anyway
            break
    return writer.finish()
