"""Compare one day order by order, in a scratch DuckDB.

The source's side is fetched and typed as a run would, in a throwaway lake.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import date
from pathlib import Path

from orders_pipeline.core import rules, schema
from orders_pipeline.core.days import bounds, last_finished_day
from orders_pipeline.core.errors import Cause, Problem
from orders_pipeline.features.reconcile import corrected
from orders_pipeline.features.reconcile.comparison import LINE_FACTS, ORDER_FACTS, DayComparison
from orders_pipeline.steps.extract import fetch_days
from orders_pipeline.steps.gate.overrides import QUARANTINED, Accepted
from orders_pipeline.steps.services import Services, Sources
from orders_pipeline.steps.stage import stage_days, staged_tables
from orders_pipeline.storage.lake import batches
from orders_pipeline.storage.lake.folder import FolderLake
from orders_pipeline.storage.lake.scratch import scratch_folder
from orders_pipeline.storage.warehouse import Session, Sql
from orders_pipeline.storage.warehouse.adjustments import UNDATED
from orders_pipeline.storage.warehouse.base import names
from orders_pipeline.storage.warehouse.contents import contents
from orders_pipeline.storage.warehouse.duckdb import scratch_engine
from orders_pipeline.storage.warehouse.tables import UNRESOLVED, Tables

ORDERS_NAMED = 100
LINE_SUMS = f"""count(*) as lines, sum(quantity) as quantity,
    sum(hash({names(schema.LINE)})) as line_details"""
ADJUSTMENT_FACTS = [
    column
    for column in (schema.ORDER_ID, *schema.ADJUSTMENT)
    if column.name in ("order_id", "adjustment_id", "adjusted_at", "refunded", "charged_subtotal")
]
ADJUSTMENT_SUMS = f"sum(hash({names(ADJUSTMENT_FACTS)})) as dated_changes"
DETAILS = ("customer_id", "line_details", "dated_changes")


@contextmanager
def fetched(services: Services, sources: Sources, days: list[date]) -> Iterator[Services]:
    """Yield services with a throwaway lake, in which the orders placed on these days are staged."""
    with scratch_folder(services.settings) as folder:
        trial = services.with_lake(FolderLake(folder))
        fetch_days(trial, days, sources, only_placed=True).raise_any()
        stage_days(trial, days).raise_any()
        yield trial


@contextmanager
def _both_sides(services: Services, trial: Services, day: date) -> Iterator[Session]:
    """Yield a session with the tables `source` and `facts`, and the staged files as tables."""
    with scratch_engine(services.settings) as (scratch, folder):
        _read_source(services, trial, day, scratch, folder)
        _read_facts(services, day, scratch, folder)
        if services.settings.is_history(day):
            _leave_out_what_the_api_gave(services, day, scratch)
        yield scratch


def _leave_out_what_the_api_gave(services: Services, day: date, scratch: Session) -> None:
    listed = scratch.column("select order_id from source union select order_id from quarantine")
    with services.warehouse.reading() as db:
        given = [
            order_id
            for table in (*(shelf.orders for shelf in services.tables.shelves), UNRESOLVED)
            for order_id in db.column(
                """select order_id from {table}
                where (order_day = {day} or order_id in {listed}) and not {from_history}""",
                table=db.name(table),
                day=day,
                listed=listed,
                from_history=Sql(rules.from_history()),
            )
        ]
    for side in ("source", "facts", "quarantine"):
        scratch.run(f"delete from {side} where order_id in {{ids}}", ids=given)


def share_that_matches(services: Services, sources: Sources, day: date) -> tuple[int, int]:
    """Count the day's published orders that have the same time and total there, and all of them."""
    with fetched(services, sources, [day]) as trial, _both_sides(services, trial, day) as scratch:
        same = "select count(*) from facts semi join source using (order_id, order_date, total)"
        return scratch.value(same), scratch.value("select count(*) from facts")


def compare_orders(services: Services, trial: Services, result: DayComparison, deep: bool) -> None:
    """Fill in the result with how its day differs between the facts and what `trial` fetched."""
    zone = services.settings.zone
    with _both_sides(services, trial, result.day) as scratch:
        unusable = scratch.column(
            """select distinct order_id from quarantine anti join source using (order_id)
            where order_id is not null"""
        )
        with services.warehouse.reading() as db:
            left_out = _left_out_on_purpose(services.tables, db, scratch, result.day)
        scratch.temp(
            "differences",
            """select * from (
                select order_id, s.updated_at, case
                    when q.order_id is not null and s.order_id is null
                        then 'unusable in the source: ' || q.reason
                    when w.order_id is null then 'missing from the warehouse'
                    when s.order_id is null then 'no longer in the source'
                    else concat_ws('; ', {changes}) end as difference
                from source s full join facts w using (order_id)
                full join (select order_id, min(reason) as reason from quarantine
                    where order_id is not null group by 1) q using (order_id)
                where w.order_id is not null or not coalesce(order_id in {left_out}, false))
            where difference <> ''""",
            changes=_changes() if deep else Sql("null"),
            left_out=left_out,
        )
        ((result.differing, result.just_changed),) = scratch.tuples(
            "select count(*), count(*) filter (updated_at >= {today}) from differences",
            today=bounds(last_finished_day(services.clock(), zone), zone)[1],
        )
        result.quarantined = max(result.unresolved, len(left_out))
        result.source_count = scratch.value("select count(*) from source") + len(unusable)
        named = "select order_id, difference from differences order by order_id limit {most}"
        result.orders = scratch.rows(named, most=ORDERS_NAMED)
        for side, table in (("source", "source"), ("warehouse", "facts")):
            sums = f"select currency, sum(total), sum(refunded) from {table} group by 1 order by 1"
            for currency, total, refunded in scratch.tuples(sums):
                sides = result.totals.setdefault(currency, {})
                sides |= {f"{side}_total": str(total), f"{side}_refunded": str(refunded)}


def _changes() -> Sql:
    """Return SQL that gives a phrase for each column that differs."""
    columns = [column.name for column in schema.ORDER[1:]] + ["lines", "quantity"]
    phrases = {c: f"concat('{c} is ', s.{c}, ' in the source, ', w.{c}, ' here')" for c in columns}
    phrases |= {column: f"'a change in {column.replace('_', ' ')}'" for column in DETAILS}
    return Sql(
        ", ".join(f"if(s.{c} is distinct from w.{c}, {p}, null)" for c, p in phrases.items())
    )


def _left_out_on_purpose(tables: Tables, db: Session, scratch: Session, day: date) -> set[str]:
    """Return the orders that the source still serves just as they were when they were set aside."""
    accepted, stored = Accepted(db), [db.name(shelf.orders) for shelf in tables.shelves]
    known = set(db.tuples("select order_id, reason from {ops}.unresolved_orders"))
    left_out = {
        row["order_id"]
        for row in scratch.rows("select * from quarantine where order_id is not null")
        if (row["order_id"], row["reason"]) in known or accepted.action(row)
    }
    for order_id, updated_at, reason in db.tuples(
        """select distinct order_id, updated_at, reason from {ops}.published_quarantine
        where order_day = {day} and reason like {unknown}""",
        day=day,
        unknown=f"{schema.UNKNOWN}%",
    ):
        left_out.update(
            scratch.column(
                """select order_id from source where order_id = {id} and updated_at = {updated_at}
                and contains(_absent, {amount})""",
                id=order_id,
                updated_at=updated_at,
                amount=reason.removeprefix(schema.UNKNOWN).split()[0],
            )
        )
    left_out.update(  # their ids are still a history's
        db.column(
            """select aside.order_id from {ops}.published_quarantine as aside
            join ({stored}) as stored on stored.order_id = aside.order_id
            where aside.order_day = {day} and reason like {same_id}
                and stored.order_day <> {day}""",
            stored=Sql(
                " union all ".join(f"select order_id, order_day from {name}" for name in stored)
            ),
            day=day,
            same_id=f"{schema.SAME_ID}%",
        )
    )
    decided = "select order_id, updated_at, content from {ops}.overrides where action = {set_aside}"
    if decisions := set(db.tuples(decided, set_aside=QUARANTINED)):
        wanted = scratch.sql("order_id in {ids}", ids={order_id for order_id, *_ in decisions})
        said = contents(
            scratch, Sql("source"), Sql("order_lines semi join source using (_record)"), wanted
        )
        for batch_id, order_id, at in scratch.tuples(
            "select _batch_id, order_id, updated_at from source where {wanted}", wanted=wanted
        ):
            if {(order_id, at, said[batch_id, order_id]), (order_id, at, None)} & decisions:
                left_out.add(order_id)
    return left_out


def _read_source(
    services: Services, trial: Services, day: date, scratch: Session, folder: Path
) -> None:
    batch = batches.read_staged(trial.lake, trial.batch_id(day))
    if not batch:
        raise Problem(Cause.LAKE, f"the scratch copy of {day} vanished")
    staged_tables(services.settings, scratch, trial.lake, batch)
    # An inclusive window brings the next day's first order.
    scratch.run("delete from quarantine where order_day <> {day}", day=day)
    scratch.run(
        f"""delete from orders where _record in (
            select _record from ({rules.ranked_in_batch("orders")}) where _newness > 1)"""
    )
    corrected.allow_for(services, scratch, folder, day)
    scratch.temp(
        "source",
        f"""select * from (
            select {names([*ORDER_FACTS, schema.ORDER_DAY, *schema.ORIGIN, *schema.NOTES])}
            from orders)
        left join (select _record, {LINE_SUMS} from order_lines group by 1) using (_record)
        left join (select _record, {ADJUSTMENT_SUMS} from adjustments group by 1) using (_record)
        where order_day = {{day}} and status <> {{deleted}}""",
        day=day,
        deleted=schema.DELETED,
    )


def _read_facts(services: Services, day: date, scratch: Session, folder: Path) -> None:
    parts = {"orders": ORDER_FACTS, "lines": LINE_FACTS, "adjustments": ADJUSTMENT_FACTS}
    files = {part: folder / f"{part}.parquet" for part in parts}
    with services.warehouse.writing(lock=False) as db:  # Redshift's UNLOAD is no plain read
        for part, columns in parts.items():
            query = db.sql(
                "select {columns} from {table} where order_day = {day}",
                columns=names(columns),
                table=db.name(services.tables.shelves[0].parts[part]),
                day=day,
            )
            services.warehouse.unload_parquet(db, query, columns, services.lake, files[part])
    scratch.temp(
        "facts",
        f"""select * from read_parquet({{orders}}, hive_partitioning = 0)
        left join (select order_id, {LINE_SUMS} from read_parquet({{lines}}, hive_partitioning = 0)
            group by 1) using (order_id)
        left join (select order_id, {ADJUSTMENT_SUMS}
            from read_parquet({{adjustments}}, hive_partitioning = 0)
            where adjustment_id <> {{undated}} group by 1) using (order_id)""",
        undated=UNDATED,
        **files,
    )
