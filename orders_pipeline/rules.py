"""The rules that both Python and dbt apply. dbt reads them as variables."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

# Of two versions of an order, the one that sorts first wins.
NEWEST_FIRST = "updated_at desc, _ingested_at desc"
IS_SALE = "status not in ('pending', 'cancelled')"

TOTAL_PARTS = {"subtotal": "+", "discount": "-", "tax": "+", "shipping": "+", "other": "+"}
SUM_OF_PARTS = " ".join(f"{sign} {name}" for name, sign in TOTAL_PARTS.items()).removeprefix("+ ")


def sum_of_parts(order: Mapping[str, Any]) -> Decimal:
    """What an order's total should be. A part that it lacks counts as zero."""
    total = Decimal(0)
    for name, sign in TOTAL_PARTS.items():
        amount = order.get(name) or 0
        total = total + amount if sign == "+" else total - amount
    return total


DBT_VARIABLES = {"newest_first": NEWEST_FIRST, "is_sale": IS_SALE, "sum_of_parts": SUM_OF_PARTS}
