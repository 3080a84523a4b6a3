"""The rules that both Python and dbt apply. dbt reads them as variables."""

from collections.abc import Mapping

# Of two versions of an order, the one that sorts first wins.
NEWEST_FIRST = "updated_at desc, _ingested_at desc"
IS_SALE = "status not in ('pending', 'cancelled')"

HISTORY = "history"  # ends the id of a batch that came from files or a table, not from the API


def from_history(batch_id: str = "_batch_id") -> str:
    return f"({batch_id} like '%{HISTORY}')"


# A product keeps its key when its SKU is renamed, and needs no SKU to have one.
PRODUCT_KEY = "coalesce('variant ' || variant_id, 'product ' || product_id, nullif(sku, ''))"
TOTAL_PARTS = {"subtotal": "+", "discount": "-", "tax": "+", "shipping": "+", "other": "+"}


def added_up(parts: Mapping[str, str]) -> str:
    """What an order's total should be, given SQL for each of its parts."""
    return " ".join(f"{sign} {parts[name]}" for name, sign in TOTAL_PARTS.items()).removeprefix(
        "+ "
    )


SUM_OF_PARTS = added_up({name: name for name in TOTAL_PARTS})
# In a wider type, since parts that each fit may not fit together.
ADDS_UP = f"total = cast(0 as decimal(38,4)) + {SUM_OF_PARTS}"


def is_mass_deletion(going: int, of: int) -> bool:
    return going > max(5, 0.05 * of)


DBT_VARIABLES = {
    "orders_newest_first": NEWEST_FIRST,
    "orders_is_sale": IS_SALE,
    "orders_adds_up": ADDS_UP,
    "orders_from_history": from_history("orders._batch_id"),
    "orders_product_key": PRODUCT_KEY,
}
