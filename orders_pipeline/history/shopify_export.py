"""What Shopify's own export of orders says in ways that a field map cannot follow."""

import json
from contextlib import suppress
from decimal import Decimal
from typing import Any

import pyarrow as pa
import pyarrow.compute as pc

from orders_pipeline.money import places_of

COLUMNS = ["name", "cancelled_at"]  # it is read for these too
OF_THE_ORDER = ("discount_amount", "shipping")


def with_cancellations(rows: pa.Table) -> pa.Table:
    """A cancelled order keeps the financial status that it had."""
    if not {"cancelled_at", "financial_status"} <= {*rows.column_names}:
        return rows
    status = pc.if_else(rows["cancelled_at"].is_valid(), "cancelled", rows["financial_status"])
    return rows.drop_columns("financial_status").append_column("financial_status", status)


def net_of_tax(record: str) -> str:
    order = json.loads(record)
    with suppress(ArithmeticError, KeyError, TypeError):  # the mapper names what is unreadable
        order |= _without_included_tax(order)
    return json.dumps(order)


def _without_included_tax(order: dict[str, Any]) -> dict[str, Any]:
    """The export has no flag for prices that include tax, but then they alone make the total.

    Nor does it say which line bore how much, so the tax comes out of every part in proportion.
    """
    lines = [dict(line) for line in order["lines"]]
    amounts = [Decimal(n["lineitem_quantity"]) * Decimal(n["lineitem_price"]) for n in lines]
    total, tax = Decimal(order["total"]), Decimal(order["taxes"])
    discount, shipping = (Decimal(order[name] or 0) for name in OF_THE_ORDER)
    if not (tax and lines) or sum(amounts) - discount + shipping != total:
        return {}

    def net(amount: Decimal) -> Decimal:
        return round(amount * (total - tax) / total, places_of(order["currency"]))

    amounts, discount, shipping = list(map(net, amounts)), net(discount), net(shipping)
    amounts[amounts.index(max(amounts))] += total - tax - (sum(amounts) - discount + shipping)
    for line, amount in zip(lines, amounts, strict=True):
        line["amount"] = str(amount)
        line["lineitem_price"] = str(round(amount / Decimal(line["lineitem_quantity"]), 4))
    return {"lines": lines, "discount_amount": str(discount), "shipping": str(shipping)}
