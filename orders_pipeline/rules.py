"""The rules that both Python and dbt apply. dbt reads them as variables."""

from collections.abc import Mapping
from decimal import Decimal
from typing import Any

# Of two versions of an order, the one that sorts first wins.
NEWEST_FIRST = "updated_at desc, _ingested_at desc"
IS_SALE = "status not in ('pending', 'cancelled')"

TOTAL_PARTS = {"subtotal": "+", "discount": "-", "tax": "+", "shipping": "+", "other": "+"}
SUM_OF_PARTS = " ".join(f"{sign} {name}" for name, sign in TOTAL_PARTS.items()).removeprefix("+ ")
# In a wider type, since parts that each fit may not fit together.
ADDS_UP = f"total = cast(0 as decimal(38,4)) + {SUM_OF_PARTS}"


def is_mass_deletion(going: int, of: int) -> bool:
    return going > max(5, 0.05 * of)


def sum_of_parts(order: Mapping[str, Any]) -> Decimal:
    """What an order's total should be. A part that it lacks counts as zero."""
    total = Decimal(0)
    for name, sign in TOTAL_PARTS.items():
        amount = order.get(name) or 0
        total = total + amount if sign == "+" else total - amount
    return total


DBT_VARIABLES = {
    "orders_newest_first": NEWEST_FIRST,
    "orders_is_sale": IS_SALE,
    "orders_adds_up": ADDS_UP,
}
