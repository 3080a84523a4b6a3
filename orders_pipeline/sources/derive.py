"""Work out the values that an order lacks from those that it has. The shop's total never changes.

A value that cannot be read stops this, and stays as it is for typing to refuse.
"""

from contextlib import suppress
from decimal import ROUND_HALF_UP, Decimal
from typing import Any

from orders_pipeline.rules import TOTAL_PARTS, sum_of_parts

ZERO = Decimal(0)
PLACES = Decimal("0.0001")
TOO_LARGE = Decimal(10**14)
ROUNDING = Decimal("0.001")  # less than any currency's smallest coin
OF_ORDERS, OF_LINES = ("updated_at", "subtotal", "total"), ("line_id", "unit_price", "amount")
UNREADABLE = (ArithmeticError, TypeError, ValueError)


def _number(value: Any) -> Decimal | None:
    if type(value) is bool:
        raise TypeError
    return None if value is None else Decimal(value) + ZERO


def rounded(values: dict[str, Any]) -> dict[str, Any]:
    for name, value in values.items():
        if type(value) is Decimal and value.is_finite() and abs(value) < TOO_LARGE:
            values[name] = value.quantize(PLACES, ROUND_HALF_UP)
    return values


def complete_lines(lines: list[dict[str, Any]]) -> None:
    for position, line in enumerate(lines, start=1):
        if line.get("line_id") is None:
            line["line_id"] = str(position)
        if line.get("amount") is None or line.get("unit_price") is None:
            with suppress(*UNREADABLE):
                quantity, price, amount = (
                    _number(line.get(n)) for n in ("quantity", "unit_price", "amount")
                )
                if quantity is not None and price is not None:
                    line["amount"] = quantity * price + ZERO
                elif quantity and amount is not None:
                    line["unit_price"] = amount / quantity
        rounded(line)


def complete(order: dict[str, Any], *, has_lines: bool, is_mapped: bool) -> dict[str, Any]:
    """A mapped source need not add up: what its parts do not explain goes to `other`."""
    if order.get("updated_at") is None:
        order["updated_at"] = order.get("order_date")
    complete_lines(order["lines"])
    if is_mapped or order.get("subtotal") is None or order.get("total") is None:
        with suppress(*UNREADABLE):
            _complete_amounts(rounded(order), has_lines, is_mapped)
    return rounded(order)


def _complete_amounts(order: dict[str, Any], has_lines: bool, is_mapped: bool) -> None:
    parts = {name: _number(order.get(name)) for name in TOTAL_PARTS}
    total, lines = _number(order.get("total")), order["lines"]
    if has_lines and (lines or is_mapped):
        summed = sum((Decimal(line["amount"]) for line in lines), ZERO)
        # Lines that were rounded one by one can miss a subtotal that was rounded once.
        slack = PLACES * len(lines) if is_mapped else 0
        if parts["subtotal"] is None or abs(parts["subtotal"] - summed) <= slack:
            order["subtotal"] = parts["subtotal"] = summed
    elif parts["subtotal"] is None and total is not None:
        order["subtotal"] = parts["subtotal"] = total - sum_of_parts(parts)

    if total is None:
        if all(amount is not None for name, amount in parts.items() if name != "other"):
            order["total"] = sum_of_parts(parts)
    elif is_mapped and (gap := total - sum_of_parts(parts)):
        order["other"] = (parts["other"] or ZERO) + gap
        order["_gap"] = gap if abs(gap) >= ROUNDING else None
