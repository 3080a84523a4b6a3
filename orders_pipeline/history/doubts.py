"""What a history leaves open is refused, since any guess could be a wrong number."""

import re
from typing import Any

import pyarrow as pa

from orders_pipeline.errors import Problem
from orders_pipeline.history.reading import fault
from orders_pipeline.sources.mapping import Mapper

Order = dict[str, Any]
Version = tuple[str | None, str | None]  # an order's id, and its `updated_at`


def refuse_times_without_a_zone(rows: pa.Table, columns: list[str]) -> None:
    for name in (name for name in columns if name in rows.column_names):
        texts = rows[name].drop_null()[:1].to_pylist()
        if any(re.fullmatch(r"[\d-]{10}T[\d:.]+", text) for text in texts):
            raise fault(
                f"its times have no zone, as in {texts[0]}; set source.history.timezone to UTC, "
                "or to the zone that they are in"
            )


def no_date(order: Order, order_id: str | None, columns: list[str]) -> Problem:
    """Such a row belongs to no day, so no check would ever miss it."""
    given = " ".join(order.get(name) or "" for name in columns)
    return fault(
        f"{order['_file']} has a row ({(order_id or 'with no id')[:40]}) whose date "
        f"'{given[:80]}' cannot be read; take out rows of sums or notes, or give "
        "source.history.fields.order_date a `format`"
    )


def refuse_refunds_without_an_amount(
    mapper: Mapper, orders: list[Order], columns: list[str]
) -> None:
    statuses = mapper.fields["status"].read(orders).texts.to_pylist()
    for order, status in zip(orders, (str(status).lower() for status in statuses), strict=True):
        if mapper.status(status) == "refunded" and not any(map(order.get, columns)):
            raise fault(
                f"the order {mapper.ids([order])[0]} in {order['_file']} is {status}, but has no "
                "amount in `refunded`; map that, or leave such orders out of sales with "
                f"source.history.statuses: {{{status}: cancelled}}"
            )


def without_copies(
    versions: list[Version], records: pa.ChunkedArray, files: pa.ChunkedArray
) -> list[int]:
    """Exports may overlap. Returns the places of the orders that are no copy of an earlier one."""
    first_at: dict[object, int] = {}
    for place, version in enumerate(versions):
        order_id = version[0]
        earlier = first_at.setdefault(version if order_id else place, place)
        if earlier != place and records[earlier] != records[place]:
            raise fault(
                f"the order {order_id} differs between {files[earlier]} and {files[place]}, "
                "and no `updated_at` says which is newer; keep all of its rows in one file"
            )
    return list(first_at.values())
