"""The declared schema. Typing, Parquet files, DDL, exports and the UI all derive from it.

To take in a new source field, add one `Column` to `ORDER` or `LINE`.
"""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["text", "decimal", "integer", "boolean", "timestamp", "date"]
STATUSES = ("pending", "paid", "shipped", "delivered", "cancelled", "refunded")
SPELLINGS = {"canceled": "cancelled"}
# A version in which the shop itself says that the order does not count: trashed, or a test.
DELETED = "deleted"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    description: str = ""
    width: int = 256  # bytes, as Redshift counts them
    required: bool = False
    default: str | None = None  # SQL

    @property
    def sql_type(self) -> str:
        sized = {"text": f"varchar({self.width})", "decimal": "decimal(18,4)", "integer": "bigint"}
        return sized.get(self.kind, self.kind)


def money(name: str, description: str) -> Column:
    return Column(name, "decimal", description, default="0")


ORDER_ID = Column("order_id", "text", "The shop's id of the order.", required=True)
ORDER = (
    ORDER_ID,
    Column("status", "text", f"One of {', '.join(STATUSES)}.", width=64, required=True),
    Column("currency", "text", "The currency of every amount.", width=8, required=True),
    Column("order_date", "timestamp", "When it was placed, in UTC.", required=True),
    Column("updated_at", "timestamp", "When it last changed, in UTC.", required=True),
    money("subtotal", "The sum of the lines."),
    money("discount", "Taken off the subtotal."),
    money("tax", "Tax charged."),
    money("shipping", "Shipping charged."),
    money("other", "Fees, tips and rounding."),
    Column("total", "decimal", "What the shop charged, before refunds.", required=True),
    money("refunded", "Paid back so far."),
)
CUSTOMER_ID = Column("customer_id", "text", "The shop's id of the customer; null for a guest.")
CUSTOMER = (
    CUSTOMER_ID,
    Column("email", "text", "The customer's email address.", width=512),
    Column("name", "text", "The customer's name.", width=1024),
    Column("country", "text", "The customer's country."),
)
LINE = (
    Column("line_id", "text", "Unique within its order.", required=True),
    Column("sku", "text", "May be null, or missing from the catalogue."),
    Column("name", "text", "The product's name when it was ordered.", width=1024),
    Column("quantity", "decimal", "May be fractional; negative on a credit note."),
    Column("unit_price", "decimal", "The price of one."),
    Column("amount", "decimal", "The line's share of the subtotal.", required=True),
)
PRODUCT = (
    Column("sku", "text", "The product's key.", required=True),
    Column("name", "text", "Its current name.", width=1024),
    Column("category", "text", "Its current category.", width=1024),
)

# Keys of other things. One that does not fit becomes null: cut, it could match another.
REFERENCES = ("customer_id", "sku")

ORDER_DAY = Column("order_day", "date", "The day it was placed, in the shop's zone.")
BATCH_ID = Column("_batch_id", "text", "The fetch of one day that brought this row.", width=64)
RECORD = Column("_record", "integer", "The record's position in its batch.")
INGESTED_AT = Column("_ingested_at", "timestamp", "When its page was fetched, in UTC.")
ORIGIN = (BATCH_ID, RECORD, INGESTED_AT)
LOAD_STAMP = (
    Column("_load_id", "text", "The Dagster run that wrote this row.", width=64),
    Column("_load_ts", "timestamp", "When that run wrote it, in UTC."),
)
REASON = Column("reason", "text", "Why the record was set aside.", width=1024)
# The reasons of records that were usable when staged start with one of these.
OVERRIDDEN, UNKNOWN = SET_ASIDE_LATER = ("overridden: ", "unknown: ")
# As much of an unusable record as could be read.
UNUSABLE_VERSION = (
    Column("updated_at", "timestamp", "When it last changed."),
    ORDER_DAY,
    Column("currency", "text", "Its currency.", width=8),
)
NOTES = (
    Column("_absent", "text", "The amounts that the record did not give, which count as zero."),
    Column("_gap", "decimal", "The part of `other` that the source does not explain."),
)


def staged_files(order: tuple[Column, ...]) -> dict[str, tuple[Column, ...]]:
    """The columns of each kind of staged Parquet file, given the order's own columns."""
    return {
        "orders": (*order, *CUSTOMER, ORDER_DAY, *ORIGIN, *NOTES),
        "order_lines": (ORDER_ID, *LINE, *ORIGIN),
        "products": (*PRODUCT, *ORIGIN),
        "quarantine": (ORDER_ID, REASON, *ORIGIN, *UNUSABLE_VERSION),
    }
