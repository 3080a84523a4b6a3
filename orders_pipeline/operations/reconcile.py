"""Compare the source with the facts, day by day: by count, or order by order."""

from dataclasses import dataclass, field, replace
from datetime import date
from pathlib import Path

from orders_pipeline import rules, schema
from orders_pipeline.days import bounds
from orders_pipeline.errors import Cause, Problem, UsageError
from orders_pipeline.lake import batches
from orders_pipeline.lake.folder import FolderLake
from orders_pipeline.runs import tags
from orders_pipeline.schema import Column
from orders_pipeline.sources import Source, Window
from orders_pipeline.steps import ledger
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.extract import fetch_days
from orders_pipeline.steps.gate.overrides import OVERRIDDEN
from orders_pipeline.steps.outcome import Outcome
from orders_pipeline.steps.stage import stage
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import names
from orders_pipeline.warehouse.duckdb import scratch_engine

ORDERS_NAMED = 100
AMOUNTS = [column for column in schema.ORDER if column.kind == "decimal"]
ORDER_FACTS = [
    schema.ORDER_ID,
    *(c for c in schema.ORDER if c.name in ("status", "currency")),
    *AMOUNTS,
]
LINE_FACTS = [Column("lines", "integer"), Column("quantity", "decimal")]
LINE_SUMS = "count(*) as lines, cast(sum(quantity) as decimal(18,4)) as quantity"


@dataclass
class DayComparison:
    day: date
    published: bool
    warehouse_count: int
    source_count: int | None = None
    differing: int = 0
    orders: list[dict[str, str]] = field(default_factory=list)
    totals: dict[str, dict[str, str]] = field(default_factory=dict)
    quarantined: int = 0  # set aside on purpose, so not a difference that a repair could mend

    @property
    def differs(self) -> bool:
        return bool(self.differing) or not self.published


def published_days(context: Context) -> set[date]:
    with context.ready_warehouse.reading() as db:
        return ledger.published_days(db)


def reconcile(
    context: Context, source: Source, days: list[date], deep: bool
) -> list[DayComparison]:
    if not source.filters_created:
        raise UsageError("reconcile needs source.window.created_since and created_before")
    published = published_days(context)
    with context.warehouse.reading() as db:
        by_day = """select order_day, count(*) from {marts}.fct_orders
            where order_day in {days} group by 1"""
        counts = dict(db.tuples(by_day, days=days))

    def count(day: date) -> DayComparison:
        start, end = bounds(day, context.settings.zone)
        source.refuse_if_out_of_reach(start, context.clock())
        counted = None if deep else source.count(Window(created_since=start, created_before=end))
        return DayComparison(day, day in published, counts.get(day, 0), counted)

    outcome = Outcome()
    source.api  # noqa: B018 (made once, before threads share it)
    compared = outcome.each(days, count, source.settings.concurrency)
    _raise_any(outcome)
    for result in compared.values():
        # Counts that disagree are confirmed order by order, which also names the orders.
        if result.source_count != result.warehouse_count and (
            result.published or result.source_count is None
        ):
            _compare_orders(context, source, result, deep)
    return list(compared.values())


def _raise_any(outcome: Outcome) -> None:
    for day, problem in outcome.failed.items():
        raise Problem(problem.cause, f"{day}: {problem}", transient=problem.transient)


def _compare_orders(context: Context, source: Source, result: DayComparison, deep: bool) -> None:
    with scratch_engine(context.settings) as (scratch, folder):
        unusable = _read_source(context, source, result.day, scratch, folder)
        set_aside = _read_facts(context, result.day, scratch, folder)
        compared = [column.name for column in (*ORDER_FACTS[1:], *LINE_FACTS)] if deep else []
        changes = ", ".join(
            f"if(s.{c} is distinct from w.{c}, "
            f"concat('{c} is ', s.{c}, ' in the source, ', w.{c}, ' here'), null)"
            for c in compared
        )
        scratch.temp(
            "differences",
            """select * from (
                select order_id, case
                    when w.order_id is null then 'missing from the warehouse'
                    when s.order_id is null then 'no longer in the source'
                    else concat_ws('; ', {changes}) end as difference
                from source s full join facts w using (order_id))
            where difference <> ''""",
            changes=Sql(changes or "null"),
        )
        excused = scratch.sql("coalesce(order_id in {ids}, false)", ids=unusable | set_aside)
        ((result.differing, known),) = scratch.tuples(
            "select count(*) filter (not {excused}), count(*) filter ({excused}) from differences",
            excused=excused,
        )
        result.quarantined = max(known, len(unusable))
        result.source_count = scratch.value("select count(*) from source") + len(unusable)
        named = "select * from differences where not {excused} order by order_id limit {most}"
        result.orders = scratch.rows(named, excused=excused, most=ORDERS_NAMED)
        for side, table in (("source", "source"), ("warehouse", "facts")):
            sums = f"select currency, sum(total), sum(refunded) from {table} group by 1 order by 1"
            for currency, total, refunded in scratch.tuples(sums):
                sides = result.totals.setdefault(currency, {})
                sides |= {f"{side}_total": str(total), f"{side}_refunded": str(refunded)}


def _read_source(
    context: Context, source: Source, day: date, scratch: Session, folder: Path
) -> set[str]:
    """Fetch and type the day as a run would, in a throwaway lake. Returns the unusable ids."""
    trial = replace(context, batch_ids={}, say=lambda _: None)
    trial.lake = FolderLake(folder)
    _raise_any(fetch_days(trial, [day], source, only_placed=True))
    _raise_any(stage(trial, [day]))
    batch = batches.read_staged(trial.lake, trial.batch_id(day))
    if not batch:
        raise Problem(Cause.LAKE, f"the scratch copy of {day} vanished")
    for kind, columns in schema.staged_files(context.settings.source.order_columns).items():
        paths = ", ".join(scratch.literal(folder / file.key) for file in batch.files[kind])
        nothing = (
            ", ".join(f'cast(null as {c.sql_type}) as "{c.name}"' for c in columns) + " limit 0"
        )
        rows = f"* from read_parquet([{paths}], hive_partitioning = 0)" if paths else nothing
        scratch.run(Sql(f"create temp view {kind} as select {rows}"))
    scratch.temp(
        "source",
        f"""select {{facts}}, updated_at from (
            select * from orders qualify row_number() over (
                partition by order_id order by {rules.NEWEST_FIRST}, _record desc
            ) = 1)
        left join (select _record, {LINE_SUMS} from order_lines group by 1) using (_record)
        where order_day = {{day}} and status <> {{deleted}}""",
        facts=names([*ORDER_FACTS, *LINE_FACTS]),
        day=day,
        deleted=schema.DELETED,
    )
    return set(scratch.column("select order_id from quarantine where order_id is not null"))


def _read_facts(context: Context, day: date, scratch: Session, folder: Path) -> set[str]:
    """Returns the ids that an override set aside in the day's newest published batch."""
    with context.warehouse.writing(lock=False) as db:  # Redshift's UNLOAD is no plain read
        query = db.sql(
            f"""select {{facts}}, l.lines, l.quantity from {{marts}}.fct_orders o
            left join (select order_id, {LINE_SUMS} from {{marts}}.fct_order_lines
                where order_day = {{day}} group by 1) l on l.order_id = o.order_id
            where o.order_day = {{day}}""",
            facts=names(ORDER_FACTS, "o."),
            day=day,
        )
        file = folder / "facts.parquet"
        context.warehouse.unload_parquet(db, query, [*ORDER_FACTS, *LINE_FACTS], context.lake, file)
        set_aside = db.column(
            """select order_id from {ops}.quarantine where reason like {overridden}
            and _batch_id = (select max(_batch_id) from {ops}.loads where batch_day = {day})""",
            day=day,
            overridden=f"{OVERRIDDEN}%",
        )
        voided = db.tuples(
            """select order_id, updated_at from {ops}.deleted_orders
            where order_day = {day} and status = {deleted}""",
            day=day,
            deleted=schema.DELETED,
        )
    if voided:  # versions that a staging model keeps out of the facts
        scratch.run("delete from source where (order_id, updated_at) in {voided}", voided=voided)
    scratch.temp("facts", "select * from read_parquet({file}, hive_partitioning = 0)", file=file)
    return set(set_aside)


def repair_tags(results: list[DayComparison]) -> dict[str, str]:
    """For the runs that mend these days. They carry what differed, to report it when done."""
    return {tags.REPAIR: _summary(results)[:250], tags.BACKFILL: "true"}


def _summary(results: list[DayComparison]) -> str:
    examples = [f"{o['order_id']} ({o['difference']})" for result in results for o in result.orders]
    count = sum(result.differing for result in results)
    return f"{count:,} order(s) differed" + (
        f", such as {'; '.join(examples[:3])}" if examples else ""
    )
