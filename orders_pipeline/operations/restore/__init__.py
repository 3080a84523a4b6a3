"""Rebuild whatever disagrees with what was published, from the lake alone.

`history` reads what was published, `files` finds the batches that it was built from, and `replay`
loads them again. A day is kept only if it then adds up as it did.
"""

from dataclasses import dataclass, field
from datetime import date

from orders_pipeline.operations import damage
from orders_pipeline.operations.damage import Damage
from orders_pipeline.operations.restore import files, history
from orders_pipeline.operations.restore.replay import Job, replay
from orders_pipeline.steps import ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.export import export, exported_days
from orders_pipeline.steps.integrity import ownership, records
from orders_pipeline.steps.report import report
from orders_pipeline.warehouse import totals
from orders_pipeline.warehouse.meta import LAKE_ID, LOST_COLUMNS, RESTORING, read_meta
from orders_pipeline.warehouse.setup import prepare


@dataclass
class Restored:
    found: list[str]  # what was wrong
    days: set[date] = field(default_factory=set)  # whose facts, report or exports were written
    lost: set[date] = field(default_factory=set)  # to be fetched again


def restore(context: Context, dry_run: bool = False) -> Restored:
    found = damage.find(context)
    restored = Restored([text for _, text in found.texts(context)])
    published = history.read(context.lake)
    if dry_run:
        every_day = {day for day, row in published.days.items() if row["orders"] != 0}
        restored.days = every_day if found.faults else {*found.shelves, *found.lost}
        restored.days |= found.report | found.exports
        return restored

    prepare(context.warehouse, context.dbt_relations, mend=True)
    context.warehouse.is_prepared = True
    if job := _what_to_replay(context, published, found):
        rebuilt = replay(context, published, job, files.gather(context, published, job))
        restored.days |= rebuilt & published.published_days
    with context.warehouse.writing() as db:
        if LAKE_ID not in read_meta(db):
            ownership.bind(
                context.settings,
                context.lake,
                db,
                ownership.claim_lake(context.settings, context.lake),
            )
        records.copy_to_lake(db, context.lake, records.in_lake(context.lake))
        restored.lost = ledger.lost_days(db)
        sound = ledger.published_days(db) - restored.lost
        restored.days |= set().union(*damage.outdated_copies(context, db, sound, None))
        ledger.touch(db, restored.days, ledger.next_sequence(db), context.stamp())
        restored.days |= {*ledger.changed_since(db, "report"), *ledger.changed_since(db, "export")}
    if restored.days:
        report(context, [])
        export(context, [])
    # Exported by a release that kept no record in the lake, and lost before any run wrote one.
    restored.lost |= exported_days(context.lake) - sound
    return restored


def _what_to_replay(context: Context, published: history.History, found: Damage) -> Job | None:
    with context.warehouse.reading() as db:
        state, behind = read_meta(db).get(RESTORING), published.add_ledger(db)
        measured, differing = totals.compare(db, context.tables, None, published.days)
        days = {*differing, *ledger.lost_days(db), *published.days_in(behind)}
        if state == LOST_COLUMNS:
            days |= {*measured, *published.days}
        query = "select _batch_id, count(*) from {ops}.quarantine group by 1"
        counts = dict(db.tuples(query))
        thinned = {
            i for i, load in published.loads.items() if load.load["quarantined"] > counts.get(i, 0)
        }
        dimensions = bool(state or behind or damage.thinned_dimensions(db))
    if not (days or thinned or dimensions or found.faults):
        return None
    batches = set(published.loads) if dimensions else thinned | published.batches_for(days)
    return Job(days, batches, dimensions, empties_raw=bool(state))
