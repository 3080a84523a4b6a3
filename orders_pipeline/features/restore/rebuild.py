"""Rebuild the warehouse and the exports from the lake."""

from dataclasses import dataclass, field
from datetime import date

from orders_pipeline.core.errors import Cause, Problem
from orders_pipeline.features.health import damage
from orders_pipeline.features.health.damage import Damage
from orders_pipeline.features.privacy.tables import blank
from orders_pipeline.features.restore import files
from orders_pipeline.features.restore.replay import Job, replay
from orders_pipeline.steps import rates
from orders_pipeline.steps.export import export
from orders_pipeline.steps.export.layout import exported_days
from orders_pipeline.steps.report import is_built, report
from orders_pipeline.steps.reporting import reporting
from orders_pipeline.steps.services import Services
from orders_pipeline.storage import closes, derived
from orders_pipeline.storage.erasures import Person
from orders_pipeline.storage.ledger import Days, lake_copy, load_log, ownership, sync, totals
from orders_pipeline.storage.ledger.published import Published, read_published
from orders_pipeline.storage.setup import erased
from orders_pipeline.storage.setup.tables import prepare
from orders_pipeline.storage.warehouse import Session
from orders_pipeline.storage.warehouse.meta import LOST_COLUMNS, RESTORING, read_meta
from orders_pipeline.storage.warehouse.survey import survey


@dataclass
class Restored:
    found: list[str]  # what was wrong
    days: set[date] = field(default_factory=set)  # whose facts, report or exports were written
    lost: set[date] = field(default_factory=set)  # to be fetched again
    steps: list[str] = field(default_factory=list)  # that succeeded for `days`
    lost_closes: list[str] = field(default_factory=list)  # what neither side holds whole


def rebuild(services: Services, dry_run: bool = False) -> Restored:
    """Find the damage, and mend the tables, the facts, and then all that is made from those."""
    published = read_published(services.lake)
    _refuse_other_settings(services, published)
    found = damage.find(services)
    restored = Restored([text for _, text in found.texts(services)])
    if dry_run:
        every_day = {day for day, row in published.days.items() if row["orders"] != 0}
        restored.days = every_day if found.faults else {*found.shelves, *found.lost}
        restored.days |= found.report | found.exports
        return restored

    _create_lost_tables(services)
    replayed = _replay_damaged_days(services, published, found)
    with services.warehouse.writing() as db:
        if derived.incomplete_tables(db, services.ledger.days(db).lost):
            derived.rebuild(db)
        if theirs := services.read_privacy().order_ids:  # an old snapshot may have them back
            blank(services.tables, db, Person(order_ids=set(theirs)))
        _mend_the_lakes_record(services, db, published)
        closes.mend(services.warehouse, db, services.lake, services.stamp())
        restored.lost_closes = closes.faults(db, services.lake)
        states = services.ledger.days(db)
        restored.days = _mark_for_rewriting(services, db, states, replayed)
    restored.steps = _rewrite_copies(services, restored.days, is_published=bool(states.published))
    # A day may have been exported by a release that kept no record of it in the lake.
    restored.lost = states.lost | (exported_days(services.lake) - states.published)
    return restored


def _create_lost_tables(services: Services) -> None:
    prepare(services.warehouse, services.dbt_relations(), mend=True)
    services.warehouse.is_prepared = True
    with services.warehouse.writing() as db:
        erased.bring_in_step(services.settings, db, services.lake)


def _replay_damaged_days(services: Services, published: Published, found: Damage) -> set[date]:
    """Load the damaged days again from their batches, and return those that were rebuilt."""
    if not (job := _what_to_replay(services, published, found)):
        return set()
    rebuilt = replay(services, published, job, files.gather(services, published, job))
    # Only once the facts are whole do they show whether any customers are gone.
    with services.warehouse.reading() as db:
        lacks_customers = not job.dimensions and _has_incomplete_dimensions(services, db)
    if lacks_customers and (job := _what_to_replay(services, published, found)):
        replay(services, published, job, files.gather(services, published, job))
    return rebuilt & published.loaded_days


def _mark_for_rewriting(
    services: Services, db: Session, states: Days, replayed: set[date]
) -> set[date]:
    """Note the days whose report or exports are not as the facts, and return all that are due."""
    if is_built(services, db):
        db.run(f"delete {damage.STRAY_ROWS}")
    in_report, in_exports = damage.outdated_copies(services, db, states, states.published, None)
    outdated = replayed | in_report | in_exports
    load_log.touch(db, outdated, load_log.next_sequence(db), services.stamp())
    return outdated | states.stale_in("report") | states.stale_in("export")


def _rewrite_copies(services: Services, days: set[date], is_published: bool) -> list[str]:
    """Run the steps after the load, and return those that succeeded."""
    if days:
        report(services, [])
    if days or is_published:  # the manifest, or a file that belongs to no day, may be gone
        export(services, [])
    if is_published:
        try:
            reporting(services, [])
        except Problem as problem:  # only that part fails, and the next run reports it
            services.say(f"The reporting views were not built: {problem}")
            return ["report", "export"]
        if fault := str(rates.refresh(services)):
            services.say(f"Exchange rates: {fault}.")
    return ["report", "export", "reporting"]


def _refuse_other_settings(services: Services, published: Published) -> None:
    """Refuse another warehouse or zone, before anything is changed."""
    settings, warehouse = services.settings, services.warehouse
    with warehouse.reading() as db:
        ownership.refuse(
            ownership.other_warehouse(warehouse, db, services.lake, survey(warehouse, db))
        )
    for zone in published.zones - {settings.timezone}:
        message = f"the lake's days were cut in {zone}, not {settings.timezone}; set timezone back"
        raise Problem(Cause.SETTINGS, message)


def _what_to_replay(services: Services, published: Published, found: Damage) -> Job | None:
    with services.warehouse.reading() as db:
        state, behind = read_meta(db).get(RESTORING), published.add_ledger(db)
        measured, differing = totals.compare(db, services.tables, None, published.days)
        damaged = {*measured, *published.days} if state == LOST_COLUMNS else set(differing)
        # A migration had to take the totals as it found them. Copies that disagree outweigh them.
        adopted = {
            d for d in published.loaded_days if not published.days.get(d, {}).get("load_seq")
        }
        adopted -= damaged
        unproven = adopted & set().union(
            *damage.outdated_copies(services, db, services.ledger.days(db), adopted, None)
        )
        dimensions = bool(state or behind or _has_incomplete_dimensions(services, db))
    days = damaged | unproven | published.days_in(behind)
    if not (days or dimensions or found.faults or found.lost):
        return None
    unproven |= {day for day, row in published.days.items() if row["orders"] is None}
    batches = set(published.loads) if dimensions else published.batches_for(days)
    return Job(days, damaged, unproven, batches - published.guessed, dimensions, bool(state))


def _has_incomplete_dimensions(services: Services, db: Session) -> bool:
    return bool(damage.incomplete_dimensions(db, services.ledger.days(db).lost))


def _mend_the_lakes_record(services: Services, db: Session, published: Published) -> None:
    lake = services.lake
    ownership.adopt(services.warehouse, lake, db)
    for key in published.unreadable:
        (load,) = sync.loads_of(db, lake, [key[0]])
        lake_copy.write(lake, {lake_copy.load_key(*key): load})
    readable = sync.Records(sync.in_lake(lake).loads, set(published.overrides))
    sync.copy_to_lake(db, lake, readable)
