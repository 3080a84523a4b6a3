"""Carry out a load's plan: write the facts and the dimensions."""

from orders_pipeline.steps.context import Context
from orders_pipeline.steps.versions import ARRIVING, GONE, LIVE
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row, names


def write_facts(context: Context, db: Session, batches: list[Row], stamp: Row) -> None:
    tables = context.tables
    moves = db.tuples("select distinct origin, was, goes, old_day from load_plan where changed")
    kept = {origin for origin, *_ in moves} - {ARRIVING}
    ids = [batch["_batch_id"] for batch in batches]
    for places, view, fields, history in (
        (
            {LIVE: tables.orders, GONE: tables.deleted_orders},
            "int_orders_dedup",
            names(tables.order_fields, "s."),
            ", p.last_fetched_at, p.last_trusted_at",
        ),
        (
            {LIVE: tables.lines, GONE: tables.deleted_lines},
            "int_order_lines_dedup",
            names(tables.line_fields, "s.") + ", p.order_day",
            "",
        ),
    ):
        for place, table in places.items():
            affected = db.sql(
                """order_day in {days}
                and order_id in (select order_id from load_plan where changed and was = {place})""",
                days={day for _, was, _, day in moves if was == place},
                place=place,
            )
            if place in kept:  # a stored version that stays the winner, but moves or was refetched
                db.temp(
                    f"load_kept_{place}", Sql(f"select * from {db.name(table)} where {affected}")
                )
            if any(was == place for _, was, _, _ in moves):
                db.run(Sql(f"delete from {db.name(table)} where {affected}"))
        for origin, goes in {(origin, goes) for origin, _, goes, _ in moves}:
            if origin == ARRIVING:
                rows = db.sql(
                    """{_load_id}, {_load_ts} {history} from {staging}.{view} s
                    join load_plan p on p._record = s._record and p._batch_id = s._batch_id
                    where s._batch_id in {ids}""",
                    history=Sql(history),
                    view=Sql(view),
                    ids=ids,
                    **stamp,
                )
            else:
                rows = Sql(
                    f"""s._load_id, s._load_ts {history} from load_kept_{origin} s
                    join load_plan p on p.order_id = s.order_id where p.changed"""
                )
            db.run(
                """insert into {table} ({columns}) select {fields}, s._batch_id, s._ingested_at,
                {rows} and p.origin = {origin} and p.goes = {goes}""",
                table=db.name(places[goes]),
                columns=names(places[goes].columns),
                fields=Sql(fields),
                rows=rows,
                origin=origin,
                goes=goes,
            )
        db.analyze(db.name(places[LIVE]), "order_day", "order_id")


def write_dimensions(context: Context, db: Session, batches: list[Row], stamp: Row) -> None:
    customers = db.sql(
        """(select d.* from {staging}.int_orders_dedup d
        join load_arriving a on a._record = d._record and a._batch_id = d._batch_id
        where d._batch_id in {ids} and d.customer_id is not null and a.voided = 0)""",
        ids=[batch["_batch_id"] for batch in batches],
    )
    for table, rows, version in (
        (context.tables.customers, customers, "updated_at"),
        (context.tables.products, db.sql("{raw}.products"), "_ingested_at"),
    ):
        parts = {
            "table": db.name(table),
            "key": Sql(table.key[0]),
            "version": Sql(version),
            "fields": names(table.columns[:-2]),
        }
        db.temp(
            "load_members",
            """select {fields} from (
                select {fields}, row_number() over (
                    partition by {key} order by {version} desc, _ingested_at desc, _record desc
                ) as newness from {rows} as seen
            ) as s
            where newness = 1 and not exists (
                select 1 from {table} t where t.{key} = s.{key} and (t.{version} > s.{version}
                    or (t.{version} = s.{version} and t._ingested_at > s._ingested_at)))""",
            rows=rows,
            **parts,
        )
        db.run("delete from {table} where {key} in (select {key} from load_members)", **parts)
        db.run(
            """insert into {table} ({fields}, _load_id, _load_ts)
            select {fields}, {_load_id}, {_load_ts} from load_members""",
            **parts,
            **stamp,
        )
