"""After a run: is the day whole and right in every layer, from raw to the export?"""

from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from typing import Any

from orders_pipeline.core import rules
from orders_pipeline.core.days import describe
from orders_pipeline.core.money import format_amount
from orders_pipeline.core.plural import counted
from orders_pipeline.features.health import damage
from orders_pipeline.features.health.damage import Damage
from orders_pipeline.features.health.diagnosis import Diagnosis
from orders_pipeline.orchestration import Instance
from orders_pipeline.orchestration.runs import lookup
from orders_pipeline.steps.export.layout import export_key
from orders_pipeline.steps.export.manifest import read_manifest
from orders_pipeline.steps.services import Services
from orders_pipeline.storage.ledger import Days, DayState, batch_log, load_log
from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.base import Row

RESTORE = "orders restore"
MAX_AGE = timedelta(hours=24)


def _diagnosis(check: str, passed: object, found: str, action: str) -> Diagnosis:
    return Diagnosis(check, "ok", found) if passed else Diagnosis(check, "fail", found, action)


def _repair(day: date) -> str:
    return f"orders reconcile --from {day} --to {day} --deep --repair"


def verify(services: Services, instance: Instance, day: date) -> list[Diagnosis]:
    rerun = f"orders run --date {day}"
    got_through, last_run = lookup.last_outcome(instance, services.settings, day)
    diagnoses = [_diagnosis("run", got_through, last_run, f"orders logs --date {day}")]
    found = damage.find(services, opened=[day])
    if found.faults:
        return [*diagnoses, Diagnosis("ledger", "fail", "; ".join(found.faults), RESTORE)]
    states = services.ledger.inspect()
    if not states[day].is_loaded:
        return [*diagnoses, Diagnosis("published", "fail", f"{day} is not published", rerun)]
    services.prepare()
    with services.warehouse.reading() as db:
        diagnoses += _against_the_ledger(services, states[day], found, rerun)
        diagnoses += _ledger(services, db, day, states)
        diagnoses += _layers(services, db, day, load_log.entry(db, states[day].batch_id), rerun)
    return diagnoses


def _against_the_ledger(
    services: Services, state: DayState, found: Damage, rerun: str
) -> Iterator[Diagnosis]:
    """Check the day's facts against their totals. `_layers` checks the report and exports."""
    day = state.day
    own = Damage(
        shelves={day: found.shelves[day]} if day in found.shelves else {},
        lost=found.lost & {day},
        dimensions=found.dimensions,
    )
    faults = "; ".join(text for _, text in own.texts(services))
    action = rerun if own.lost else RESTORE
    yield _diagnosis(
        "ledger", not faults, faults or "the day adds up to what was published", action
    )
    if others := {*found.shelves, *found.lost, *found.report, *found.exports} - {day}:
        yield Diagnosis("other days", "warn", f"not as published: {describe(others)}", RESTORE)
    if waiting := state.unresolved:
        text = f"{counted(waiting, 'order')} left out, neither mended nor overridden"
        yield Diagnosis("quarantine", "warn", text, f"orders failures --date {day}")


def _ledger(services: Services, db: Session, day: date, states: Days) -> Iterator[Diagnosis]:
    least = services.settings.checks.min_rows
    placed = db.value("select count(*) from {marts}.fct_orders where order_day = {day}", day=day)
    found = f"{placed:,} orders placed; checks.min_rows is {least:,}"
    yield _diagnosis(
        "row count", placed >= least, found, f"orders reconcile --from {day} --to {day}"
    )

    age = services.clock() - (states.fresh_as_of(services.settings) or services.clock())
    hours = age.total_seconds() / 3600
    found = f"the newest day is {max(states.loaded)}; the facts were up to date {hours:.1f} h ago"
    yield _diagnosis("freshness", age < MAX_AGE, found, "orders doctor")

    blocked = states[day].block
    found = (
        f"a newer batch is blocked: {blocked.reasons}"
        if blocked
        else "the published batch passed the gate"
    )
    yield _diagnosis("tests", not blocked, found, f"orders failures --date {day}")

    doubled = db.value(
        """select count(*) from (
            select order_id from {marts}.fct_orders where order_id in
                (select order_id from {marts}.fct_orders where order_day = {day})
            group by order_id having count(*) > 1
            union all select order_id from {marts}.fct_order_lines where order_day = {day}
            group by order_id, line_id having count(*) > 1) as doubled""",
        day=day,
    )
    yield _diagnosis("duplicates", not doubled, f"{doubled:,} duplicate keys", _repair(day))


def _agree(check: str, ours: list[Any], theirs: list[Any], action: str) -> Diagnosis:
    def text(row: Any) -> str:
        values = (format_amount(v, str(row[0])) if isinstance(v, Decimal) else v for v in row)
        return " ".join(str(value) for value in values if value is not None)

    def show(rows: list[Any]) -> str:
        return "; ".join(map(text, rows)) or "no rows"

    found = f"agree: {show(ours)}" if ours == theirs else f"{show(ours)}, but {show(theirs)}"
    return _diagnosis(check, ours == theirs, found, action)


def _layers(
    services: Services, db: Session, day: date, load: Row, rerun: str
) -> Iterator[Diagnosis]:
    batch = {"id": load["_batch_id"]}
    if batch_log.entries(db, [load["_batch_id"]]):
        ((raw, unusable, lost),) = db.tuples(
            """select (select count(*) from {raw}.orders where _batch_id = {id}),
            (select count(*) from {ops}.quarantine
                where _batch_id = {id} and {at_staging}),
            (select count(*) from {staging}.int_orders_dedup d
                left join (select order_id, updated_at, _ingested_at, total, refunded
                    from {marts}.fct_orders
                    union all select order_id, updated_at, _ingested_at, total, refunded
                    from {ops}.held_orders
                    union all select order_id, updated_at, _ingested_at, total, refunded
                    from {ops}.deleted_orders) f on f.order_id = d.order_id
                where d._batch_id = {id}
                    and not exists (select 1 from {ops}.quarantine q
                        where q._batch_id = {id} and q._record = d._record)
                    and (f.order_id is null or (f._ingested_at = d._ingested_at
                        and (f.total <> d.total or f.refunded <> d.refunded))))""",
            at_staging=Sql(rules.UNUSABLE_WHEN_STAGED),
            **batch,
        )
        found = (
            "fetched {fetched:,} = published {published:,} + superseded {superseded:,} "
            "+ quarantined {quarantined:,}"
        ).format(**load)
        if missing := load["fetched"] - raw - unusable:
            found += f"; {missing:,} are not in raw"
        if lost:
            found += f"; {lost:,} are missing or differ in the facts"
        yield _diagnosis(
            "raw to facts", not (missing or lost), found, _repair(day) if lost else rerun
        )
    else:
        yield Diagnosis(
            "raw to facts", "ok", "not compared: the batch is past retention.staging_days"
        )

    def on_day(table: str) -> str:
        return db.sql(
            f"(select * from {{marts}}.{table} where order_day = {{day}}) as rows_of_day", day=day
        )

    orders = on_day("fct_orders")
    if services.settings.source.has_lines:
        uneven = db.value(
            """select count(*) from {orders} left join (select order_id, sum(amount) as amount
                from {marts}.fct_order_lines where order_day = {day} group by 1) l using (order_id)
            where subtotal <> coalesce(l.amount, 0) and not ({from_history} and l.amount is null)
                and order_id not in (select order_id from {ops}.overrides where action = 'kept')""",
            orders=orders,
            from_history=Sql(rules.from_history()),
            day=day,
        )
        yield _diagnosis(
            "facts to lines", not uneven, f"{uneven:,} orders differ from their lines", _repair(day)
        )

    facts, report = damage.report_sums(services, db, [day])
    yield _agree("facts to report", facts[day], report[day], f"{rerun} --from-step report")
    for table in damage.exported_tables(read_manifest(services.lake), day):
        check, action = f"{table} to export", f"{rerun} --from-step export"
        facts, exports = damage.export_sums(services, db, table, [day])
        if day in exports:
            yield _agree(check, facts[day], exports[day], action)
        else:
            url = services.lake.url(export_key(table, day))
            yield Diagnosis(check, "fail", f"{url} is missing or damaged", action)
