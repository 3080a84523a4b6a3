"""Declare the schema, from which the casts, Parquet files, DDL, exports and the UI all derive.

A source's `extra_fields` add columns to `ORDER` and `LINE`.
"""

from dataclasses import dataclass
from typing import Literal

Kind = Literal["text", "decimal", "integer", "boolean", "timestamp", "date"]
STATUSES = ("pending", "paid", "shipped", "delivered", "cancelled", "refunded")
STATUS_ALIASES = {"canceled": "cancelled"}
# A version in which the shop itself says that the order does not count: trashed, or a test.
DELETED = "deleted"
# The forms of text that are taken for a number and for a time.
NUMBER = r"\s*[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d{1,3})?\s*"
TIME = r"(19|20)\d\d-\d\d-\d\d[Tt ]\d\d:\d\d:\d\d(\.\d+)?([Zz]|[+-]\d\d(:?\d\d)?)"


@dataclass(frozen=True)
class Column:
    name: str
    kind: Kind
    description: str = ""
    width: int = 256  # bytes, as Redshift counts them
    required: bool = False
    default: str | None = None  # SQL
    is_personal: bool = False  # an erasure sets it to null
    decimal_type: str = "decimal(18,4)"

    @property
    def sql_type(self) -> str:
        sized = {
            "text": f"varchar({self.width})",
            "decimal": self.decimal_type,
            "integer": "bigint",
        }
        return sized.get(self.kind, self.kind)


EXTRA_WIDTH = 4096  # of an extra field's text


def dimension(name: str, description: str, kind: Kind = "text") -> Column:
    """Return a column with room for an extra field of its name, which would take it over."""
    return Column(name, kind, description, width=EXTRA_WIDTH)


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
OPTIONAL_AMOUNTS = [column.name for column in ORDER if column.default]
# What sales are broken down by. One that cannot be read is null, and never costs its order.
DIMENSIONS = (
    dimension("order_number", "The number that the customer sees."),
    dimension("channel", "Where it was placed, such as the web shop or a till."),
    dimension("payment_method", "How it was paid."),
    dimension("billing_country", "The country of the billing address."),
    dimension("shipping_country", "The country that it is sent to."),
    dimension("shipping_region", "The state or province that it is sent to."),
    dimension("discount_codes", "Its codes, sorted, with commas between."),
    dimension("utm_source", "The source of the visit that led to it."),
    dimension("utm_medium", "The medium of that visit."),
    dimension("utm_campaign", "The campaign of that visit."),
    dimension("fulfilled_at", "When it was fulfilled, in UTC.", "timestamp"),
)
DIMENSION_NAMES = frozenset(column.name for column in DIMENSIONS)
CUSTOMER_ID = Column(
    "customer_id", "text", "The shop's id of the customer; null for a guest.", is_personal=True
)
CUSTOMER = (
    CUSTOMER_ID,
    Column("email", "text", "The customer's email address.", width=512, is_personal=True),
    Column("name", "text", "The customer's name.", width=1024, is_personal=True),
    Column("country", "text", "The customer's country.", is_personal=True),
)
ADDRESS_ID = Column(
    "_address_id", "text", "A keyed hash of the order's email address.", 32, is_personal=True
)
PRODUCT_ID = Column("product_id", "text", "The shop's id of the product.")
VARIANT_ID = Column("variant_id", "text", "The shop's id of its variant.")
# Not every source, and not every project's own staging model, has these.
LINE_DETAILS = (
    Column("line_discount", "decimal", "Its share of the order's discount, if the shop says."),
    PRODUCT_ID,
    VARIANT_ID,
)
LINE = (
    Column("line_id", "text", "Unique within its order.", required=True),
    Column("sku", "text", "May be null, or missing from the catalogue."),
    Column("name", "text", "The product's name when it was ordered.", width=1024),
    Column("quantity", "decimal", "May be fractional; negative on a credit note."),
    Column("unit_price", "decimal", "The price of one."),
    Column("amount", "decimal", "The line's share of the subtotal.", required=True),
    *LINE_DETAILS,
)

# A dated change of an order. What it charged is within the order's `total`, and what it refunded is
# within the order's `refunded`.
ADJUSTMENT_KINDS = ("refund", "return", "exchange", "edit")
ADJUSTMENT_ID = Column("adjustment_id", "text", "Unique within its order.", required=True)
ADJUSTMENT = (
    ADJUSTMENT_ID,
    Column("kind", "text", f"One of {', '.join(ADJUSTMENT_KINDS)}.", 16, default="'refund'"),
    Column("adjusted_at", "timestamp", "When it happened, in UTC."),
    Column("refunded", "decimal", "All that it gave back.", required=True),
    Column("refunded_tax", "decimal", "The tax within that."),
    Column("refunded_shipping", "decimal", "The shipping within that."),
    Column("refunded_other", "decimal", "The fees and tips within that."),
    money("charged_subtotal", "What an edit or exchange added to the order's subtotal."),
    money("charged_discount", "What it added to the discount."),
    money("charged_tax", "What it added to the tax."),
    money("charged_shipping", "What it added to the shipping."),
    money("charged_other", "What it added to the fees and tips."),
)
ADJUSTMENT_DATING = (
    Column("adjustment_day", "date", "The day it happened, in the shop's zone."),
    Column("is_estimated", "boolean", "The shop gave no date, so it has the order's `updated_at`."),
)
ADJUSTMENT_LINE = (
    Column("line_id", "text", "The order's line that it changed."),
    money("returned_quantity", "How many came back."),
    money("returns", "Their value, after discounts and before tax."),
    money("charged_quantity", "How many an edit or exchange added."),
    money("charged_amount", "What that added to the line's amount."),
    money("charged_discount", "What that added to the line's discount."),
)
PRODUCT = (
    Column("sku", "text", "Its current SKU."),
    Column("name", "text", "Its current name.", width=1024),
    Column("category", "text", "Its current category.", width=1024),
    PRODUCT_ID,
    VARIANT_ID,
)

# Columns that refer to other things. A value that is too long becomes null, because a truncated
# one could match something else.
REFERENCES = ("customer_id", "sku", "product_id", "variant_id", "line_id")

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
OVERRIDDEN, UNKNOWN, POSTPONED, SAME_ID = SET_ASIDE_LATER = (
    "overridden: ",
    "unknown: ",
    "postponed: ",
    "same id: ",
)
NOT_IN_HISTORY = "not in the history: "  # begins the reason for which an order is held
# As much of an unusable record as could be read.
UNUSABLE_VERSION = (
    Column("updated_at", "timestamp", "When it last changed."),
    ORDER_DAY,
    Column("currency", "text", "Its currency.", width=8),
)
NOTES = (
    Column("_absent", "text", "The amounts that the record gave not at all, or only in part."),
    Column("_gap", "decimal", "The part of `other` that the source does not explain."),
)


def staged_files(
    order: tuple[Column, ...], line: tuple[Column, ...]
) -> dict[str, tuple[Column, ...]]:
    """Return the columns of each kind of staged file, given those of an order and a line."""
    return {
        "orders": (*order, *CUSTOMER, ADDRESS_ID, ORDER_DAY, *ORIGIN, *NOTES),
        "order_lines": (ORDER_ID, *line, *ORIGIN),
        "adjustments": (ORDER_ID, *ADJUSTMENT, *ADJUSTMENT_DATING, *ORIGIN),
        "adjustment_lines": (ORDER_ID, ADJUSTMENT_ID, *ADJUSTMENT_LINE, *ORIGIN),
        "products": (*PRODUCT, *ORIGIN),
        "quarantine": (ORDER_ID, REASON, *ORIGIN, *UNUSABLE_VERSION),
    }
