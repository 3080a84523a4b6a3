"""Rewrite the Parquet files of every published date that a load has touched."""

from datetime import date
from functools import partial

from orders_pipeline.steps.context import Context, Outcome
from orders_pipeline.steps.report import only_published
from orders_pipeline.steps.retention import prune
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import names
from orders_pipeline.warehouse.duckdb import scratch_folder
from orders_pipeline.warehouse.tables import FETCH_HISTORY


def export_key(table: str, day: date) -> str:
    return f"exports/{table}/order_day={day}/data.parquet"


def export(context: Context, days: list[date]) -> Outcome:
    return context.ready_warehouse.write(partial(_export, context, days))


def _export(context: Context, days: list[date], db: Session) -> Outcome:
    outcome = Outcome()
    if not (days := only_published(db, days, outcome)):
        return outcome
    dates = db.column(
        """select distinct batch_day from {ops}.loads where batch_day in {days} or batch_day in (
            select order_day from {ops}.touched_days
            where load_seq > (select load_seq from {ops}.progress where step = 'export'))
        order by batch_day""",
        days=days,
    )
    with scratch_folder(context.settings) as folder:
        for day in dates:
            for table in (context.tables.lines, context.tables.orders):
                columns = [column for column in table.columns if column not in FETCH_HISTORY]
                query = db.sql(
                    "select {columns} from {table} where order_day = {day}",
                    columns=names(columns),
                    table=db.name(table),
                    day=day,
                )
                file = folder / "data.parquet"
                context.warehouse.unload_parquet(db, query, columns, context.lake, file)
                context.lake.upload(export_key(table.name, day), file)
    db.run(
        """update {ops}.progress set load_seq = (select max(load_seq) from {ops}.touched_days)
        where step = 'export'"""
    )
    prune(context, db)
    for day in days:
        path = context.lake.url(export_key("fct_orders", day))
        outcome.done[day] = {"exports": {"path": path, "dates_rewritten": len(dates)}}
    return outcome
