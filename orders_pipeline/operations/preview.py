"""Fetch one page and show how it maps, without storing anything."""

from collections import Counter
from dataclasses import dataclass, field
from datetime import date, datetime
from itertools import count
from pathlib import Path
from tempfile import TemporaryDirectory

from orders_pipeline import schema
from orders_pipeline.days import bounds
from orders_pipeline.errors import Problem
from orders_pipeline.rules import sum_of_parts
from orders_pipeline.settings import Settings
from orders_pipeline.sources import Source, Window
from orders_pipeline.steps.extract.windows import check_window
from orders_pipeline.steps.stage.shapes import Shaper
from orders_pipeline.steps.stage.typing import target_of, type_orders, write_records
from orders_pipeline.warehouse import Session
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.duckdb import scratch_engine


@dataclass
class Preview:
    total: int | None
    lost_checks: list[str]
    orders: list[Row] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)


def preview(settings: Settings, source: Source, first: date, last: date, now: datetime) -> Preview:
    edges = (
        bounds(first, settings.zone)[0],
        min(bounds(last, settings.zone)[1], now.replace(microsecond=0)),
    )
    window = Window(*edges) if source.filters_updated else Window(None, None, *edges)
    page = next(source.pages(window))
    result = Preview(page.total, source.lost_checks())
    try:
        check_window(source, window, page)
    except Problem as problem:
        result.problems.append(str(problem))
    paging = source.settings.paging
    if (
        (page.total or 0) > len(page.ids)
        and page.next is None
        and paging.type not in ("offset", "page")
    ):
        result.problems.append(
            "the source counts more orders, but no next page was found; check source.paging"
        )
    if page.total is None and page.next is None and paging.type not in ("offset", "page"):
        result.notes.append(
            f"no next page was found; if the shop has over {len(page.ids)} orders "
            "in this window, check source.paging"
        )
    shaper = Shaper(source)
    if not (records := shaper.orders(page.body)):
        result.problems.append(
            f"no orders from {first} to {last}; try --date with a day that has some"
        )
        return result
    result.problems += _absent(source, shaper.fields)
    with (
        TemporaryDirectory() as home,
        scratch_engine(settings.model_copy(update={"home": Path(home)})) as (db, folder),
    ):
        file = folder / "page.json"
        write_records(file, records, count(), page.fetched_at)
        counts = type_orders(db, settings, file, "preview", None)
        result.orders = _read_orders(db, file)
        if counts.rows.get("quarantine"):
            unusable = db.rows("from {file}", file=target_of(file, "quarantine"))
            result.problems += [f"order {row['order_id']}: {row['reason']}" for row in unusable]
    _judge(result, source)
    return result


def _absent(source: Source, fields: dict[str, bool]) -> list[str]:
    mapped = [name for name in source.mapper.rules if not name.startswith("customer_")]
    wanted = dict.fromkeys([*(c.name for c in schema.ORDER if c.required), *mapped])
    for name in (name for name in source.mapper.rules if name.startswith("customer_")):
        child = "customer." + (name if name == "customer_id" else name.removeprefix("customer_"))
        wanted[child if "customer.customer_id" in fields else "customer"] = None
    if lines := source.settings.lines:
        has_some = any(name.startswith("lines.") for name in fields)
        wanted |= dict.fromkeys(
            [f"lines.{name}" for name in lines.fields] if has_some else ["lines"]
        )
    return [
        f"{name}: no record has `{source.mapper.source_path(name)}`"
        for name in wanted
        if name not in fields
    ]


def _read_orders(db: Session, file: Path) -> list[Row]:
    orders = {
        row["_record"]: row | {"lines": []}
        for row in db.rows("from {f}", f=target_of(file, "orders"))
    }
    for line in db.rows("from {f}", f=target_of(file, "order_lines")):
        orders[line["_record"]]["lines"].append(
            {column.name: line[column.name] for column in schema.LINE}
        )
    return [
        {name: value for name, value in order.items() if name[0] != "_"}
        for order in orders.values()
    ]


def _judge(result: Preview, source: Source) -> None:
    for order in result.orders:
        added = sum_of_parts(order)
        lines = sum(line["amount"] for line in order["lines"])
        if added != order["total"]:
            result.problems.append(
                f"order {order['order_id']}: total is {order['total']}; its parts give {added}"
            )
        if source.settings.has_lines and lines != order["subtotal"]:
            result.problems.append(
                f"order {order['order_id']}: subtotal is {order['subtotal']}; "
                f"its lines give {lines}"
            )
    known = (*schema.STATUSES, schema.DELETED)
    for status, orders in Counter(
        o["status"] for o in result.orders if o["status"] not in known
    ).items():
        result.notes.append(
            f"status `{status}` ({orders} orders) would count as a sale; map it in source.statuses"
        )
    if rest := [order for order in result.orders if order["other"]]:
        result.notes.append(
            f"{len(rest)} orders have a remainder in `other`, such as {rest[0]['other']} on "
            f"{rest[0]['order_id']}: right for fees and tips, wrong if an amount is not mapped"
        )
