"""The tables that the pipeline creates. dbt_project/models/sources.yml describes those of `ops`."""

from dataclasses import dataclass

from orders_pipeline.core import rules, schema
from orders_pipeline.core.schema import BATCH_ID, INGESTED_AT, LOAD_STAMP, ORDER_DAY, Column, Kind
from orders_pipeline.core.settings import Settings


@dataclass(frozen=True)
class Table:
    role: str  # which of the schemas holds it
    name: str
    columns: tuple[Column, ...]
    description: str = ""
    key: tuple[str, ...] = ()  # looked up by: an index, or the distribution key
    scanned_by: tuple[str, ...] = ()  # filtered by: an index, or the sort key
    unique: bool = False
    second_key: tuple[str, ...] = ()  # also looked up by: an index

    @property
    def unstamped(self) -> tuple[Column, ...]:
        """Return the columns apart from the load stamp."""
        return tuple(column for column in self.columns if column not in LOAD_STAMP)


@dataclass(frozen=True)
class Shelf:
    """A shelf is a set of tables for orders: the facts, held or deleted. Each order is on one."""

    name: str
    orders: Table
    lines: Table
    adjustments: Table
    adjustment_lines: Table

    @property
    def parts(self) -> dict[str, Table]:
        return {part: table for part, table in vars(self).items() if part != "name"}


def _columns(**kinds: Kind | int) -> tuple[Column, ...]:
    """Declare columns by name and kind. A number stands for text of that many bytes."""
    return tuple(
        Column(name, "text", width=kind) if isinstance(kind, int) else Column(name, kind)
        for name, kind in kinds.items()
    )


REPORT = "sales_report"  # in the marts; dbt builds it
MESSAGE = 8192
SUM = "decimal(38,4)"
WRITE_LOCK = Table("ops", "write_lock", _columns(unused="integer"))
MODELS_LOCK = Table("ops", "models_lock", _columns(unused="integer"))
META = Table("ops", "meta", _columns(name=64, setting=1024))
BATCHES = Table(
    "ops",
    "batches",
    _columns(
        _batch_id=64,
        batch_day="date",
        began_at="timestamp",
        extracted_at="timestamp",
        staged_at="timestamp",
        transformed_at="timestamp",
        judged_at="timestamp",
        fetched="integer",
        complete="boolean",
        repair="boolean",
        fields=65535,
        verdict=16,
        reasons=MESSAGE,
        load_error=MESSAGE,
        models_digest=64,
        lines="integer",
        quarantined="integer",
        adjustments="integer",  # with their lines
        id_prefix=128,
        blocked_by=MESSAGE,  # the names of the checks that block it, with spaces between
    )
    + LOAD_STAMP,
)
LOADS = Table(
    "ops",
    "loads",
    _columns(
        _batch_id=64,
        batch_day="date",
        began_at="timestamp",
        complete="boolean",
        fetched="integer",
        published="integer",
        superseded="integer",
        quarantined="integer",
        deleted="integer",
        placed="integer",
        fields=65535,
        load_seq="integer",
        staged_at="timestamp",
        repair="boolean",
        order_days=65535,  # those of the batch's orders, as JSON
        catalogue=64,  # the batch whose catalogue was loaded with it
        id_prefix=128,  # as in its manifest
        corrections=64,  # their id in the lake; empty for none, and null before format 3
    )
    + LOAD_STAMP,
)
DAYS = Table(
    "ops",
    "days",
    _columns(
        order_day="date",
        load_seq="integer",
        orders="integer",
        on_facts=64,
        on_held=64,
        on_deleted=64,
        is_lost="boolean",  # damaged, and the lake could not rebuild it
    ),
)
UNRESOLVED = Table(
    "ops",
    "unresolved_orders",
    _columns(
        order_id=256,
        order_day="date",
        currency=8,
        updated_at="timestamp",
        reason=1024,
        _batch_id=64,
    ),
)
RESTATEMENTS = Table(
    "ops",
    "restatements",
    _columns(
        _batch_id=64,  # the first of its load, whose record in the lake holds it
        order_day="date",
        currency=8,
        orders_change="integer",
        net_change="decimal",
        total_sales_change="decimal",
        gross_sales_change="decimal",
        discounts_change="decimal",
        returns_change="decimal",
        net_sales_change="decimal",
        tax_change="decimal",
        shipping_change="decimal",
        other_change="decimal",
    )
    + LOAD_STAMP,
)
RATE = Column(
    "rate",
    "decimal",
    "The units of the currency that one unit of the reporting currency buys.",
    decimal_type="decimal(24,12)",
)
RATES = Table(
    "ops",
    "rates",
    (*_columns(day="date", currency=8, base_currency=8, rate_day="date"), RATE),
    "One row per day and currency of the sales that has an exchange rate.",
)
KNOWN_COLUMNS = Table("ops", "known_columns", _columns(table_name=128, column_name=128))
TOUCHED_DAYS = Table(
    "ops", "touched_days", _columns(load_seq="integer", order_day="date") + LOAD_STAMP
)
PROGRESS = Table("ops", "progress", _columns(step=16, load_seq="integer"))
OVERRIDES = Table(
    "ops",
    "overrides",
    _columns(
        _batch_id=64,
        check_name=256,
        order_id=256,
        updated_at="timestamp",
        action=16,
        reason=MESSAGE,
        given_by=256,
        given_at="timestamp",
        content=1024,  # what the order said, or why it was unusable
    ),
)
ERASURES = Table(
    "ops",
    "erasures",
    _columns(
        erasure_id=64,
        shop=64,
        erased_at="timestamp",
        erased_by=256,
        reason=MESSAGE,
        hash_key=128,
        lake_id=64,
        id_prefix=128,
        origins=32,
        mark=64,  # each row has a mark or an order
        order_id=256,
    ),
)
CLOSES = Table(
    "ops",
    "closes",
    _columns(
        close_id=64,  # the same in all shops
        month="date",  # its first day
        closed_at="timestamp",
        closed_by=256,
        reporting_currency=8,
        digest=64,  # of the shop's frozen rows
        withdrawn_at="timestamp",  # null while it stands
        withdrawn_by=256,
        withdrawn_reason=MESSAGE,
    ),
)
CLOSED_ROWS = Table(
    "ops",
    "closed_rows",
    (
        *_columns(close_id=64, is_correction="boolean", day="date", order_id=256, currency=8),
        *_columns(orders="integer", order_day="date", rate_day="date"),
        RATE,
        *(Column(name, "decimal") for name in rules.MEASURES),
        *(Column(f"converted_{name}", "decimal") for name in rules.MEASURES),
        *schema.DIMENSIONS,
        *LOAD_STAMP,
    ),
    scanned_by=("close_id",),
)
FIRST_ORDERS = Table(
    "ops",
    "first_orders",
    _columns(
        _buyer_id=256,
        _address_id=256,  # for an account that gave none, the account
        order_id=256,
        order_day="date",
        order_date="timestamp",
        is_purchase="boolean",
        is_new_customer="boolean",
    ),
    key=("_buyer_id",),
    second_key=("_address_id",),
    scanned_by=("order_day",),
)
ADDRESS_OWNERS = Table(
    "ops",
    "address_owners",
    _columns(_address_id=256, _owner_id=256),
)
ORDERS_SOLD = Table(
    "ops",
    "orders_sold",
    (
        *_columns(order_day="date", currency=8, orders="integer"),
        *(
            Column(name, "decimal", decimal_type=SUM)
            for name in ("subtotal", "discount", "tax", "shipping", "total")
        ),
    ),
)
OF_A_PRODUCT = _columns(variant_id=256, product_id=256, sku=256, name=1024)
PRODUCTS_SOLD = Table(
    "ops",
    "products_sold",
    (
        *_columns(order_day="date", currency=8),
        *OF_A_PRODUCT,
        *(Column(name, "decimal", decimal_type=SUM) for name in ("quantity", "amount", "discount")),
    ),
    scanned_by=("order_day",),
)
ADJUSTED_LINES = Table(
    "ops",
    "adjusted_lines",
    (
        *_columns(order_id=256, adjustment_id=256, order_day="date", adjustment_day="date"),
        *OF_A_PRODUCT,
        *schema.ADJUSTMENT_LINE,
    ),
    key=("order_id",),
    second_key=("adjustment_day",),
    scanned_by=("order_day",),
)
DERIVED_TABLES = (FIRST_ORDERS, ADDRESS_OWNERS, ORDERS_SOLD, PRODUCTS_SOLD, ADJUSTED_LINES)
FAILURES = Table(
    "audit",
    "failures",
    _columns(_batch_id=64, check_name=256, outcome=16, order_id=256, detail=MESSAGE) + LOAD_STAMP,
    scanned_by=("_batch_id",),
)
RUN_METRICS = Table(
    "ops",
    "run_metrics",
    _columns(
        run_id=64,
        first_day="date",
        last_day="date",
        status=16,
        steps="integer",
        started_at="timestamp",
        finished_at="timestamp",
        seconds="decimal",
        records="integer",
        invalid_records="integer",
        records_per_second="decimal",
        rpu_hours="decimal",
        cost="decimal",
        cost_per_million="decimal",
        warning=1024,
    ),
)
STEP_METRICS = Table(
    "ops", "step_metrics", _columns(run_id=64, step=16, finished_at="timestamp", seconds="decimal")
)
INCIDENT_METRICS = Table(
    "ops",
    "incident_metrics",
    _columns(
        incident_id=64,
        cause=32,
        began_at="timestamp",
        detected_at="timestamp",
        resolved_at="timestamp",
        seconds_to_detect="decimal",
        seconds_to_resolve="decimal",
    ),
)
METRICS = Table("ops", "metrics", _columns(measured_at="timestamp", name=64, amount="decimal"))

# What the version rule remembers of an order's other fetches.
FETCH_HISTORY = (
    Column("_last_fetched_at", "timestamp", "When any version was last fetched."),
    Column("_trusted_at", "timestamp", "Versions fetched before this repair do not count."),
    Column("_only_from_api", "boolean", "No history has given a version."),
)
BUYER_ID = Column("_buyer_id", "text", "Its account, or else its address.", is_personal=True)
# What the load works out once, so that no view has to join orders and lines for it.
DERIVED_COLUMNS = {
    "orders": (BUYER_ID, Column("_has_lines", "boolean", "The order has at least one line.")),
    "lines": (
        Column("_status", "text", "That of its order.", width=64),
        Column("_currency", "text", "That of its order.", width=8),
        Column("_discount", "decimal", "Its part of the order's discount."),
    ),
    "adjustments": (),
    "adjustment_lines": (),
}
ADJUSTMENT_SUMS = (
    Column("returns", "decimal", "The goods within `refunded`."),
    Column("charged", "decimal", "All that it added to the order's total."),
    Column("status", "text", "That of its order.", width=64),
    Column("currency", "text", "That of its order.", width=8),
)
PRODUCT_KEY = Column("product_key", "text", "Its variant, else its product, else its SKU.", 512)
LINEAGE = (BATCH_ID, INGESTED_AT, *LOAD_STAMP)


class Tables:
    """These are all of our tables, with the columns that the settings declare."""

    def __init__(self, settings: Settings) -> None:
        source = settings.source
        self.extra_fields = {*source.extra_fields, *source.extra_line_fields}
        self.has_catalogue = source.catalogue is not None
        self.has_whole_history = bool(source.history and source.history.complete)
        described = {
            "orders": "One row per usable record of a batch, typed.",
            "order_lines": "One row per line of such a record.",
            "adjustments": "One row per dated change that such a record lists.",
            "adjustment_lines": "One row per line of such a change.",
            "products": "The newest catalogue, one row per product.",
        }
        self.staged = {
            name: Table(
                "raw" if name in described else "ops",
                name,
                columns + LOAD_STAMP,
                described.get(name, ""),
                key=("order_id",)
                if name.startswith("order") and settings.engine == "redshift"
                else (),
                scanned_by=("_batch_id",),
            )
            for name, columns in source.staged_files.items()
        }
        self.quarantine = self.staged["quarantine"]
        # Staging or judging a batch again changes the former at once, but this only with a load.
        self.published_quarantine = Table("ops", "published_quarantine", self.quarantine.columns)

        adjustment = (*schema.ADJUSTMENT, *schema.ADJUSTMENT_DATING, *ADJUSTMENT_SUMS)
        self.fields = {
            "orders": (*source.order_columns, schema.CUSTOMER_ID, schema.ADDRESS_ID, ORDER_DAY),
            "lines": (schema.ORDER_ID, *source.line_columns),
            "adjustments": (schema.ORDER_ID, *adjustment),
            "adjustment_lines": (schema.ORDER_ID, schema.ADJUSTMENT_ID, *schema.ADJUSTMENT_LINE),
        }
        self.shelves = (
            self._shelf("facts", "marts", "fct"),
            self._shelf("held", "ops", "held"),
            self._shelf("deleted", "ops", "deleted"),
        )
        self.orders, self.lines = self.shelves[0].orders, self.shelves[0].lines
        self.today = Table("ops", "today_orders", (*self.fields["orders"], *LOAD_STAMP))
        seen_at = Column("updated_at", "timestamp", "When the order that gave these changed.")
        self.customers = Table(
            "marts",
            "dim_customers",
            (*schema.CUSTOMER, seen_at, *LINEAGE),
            "One row per customer, as on their most recently changed order.",
            key=("customer_id",),
            unique=True,
        )
        self.products = Table(
            "marts",
            "dim_products",
            (*schema.PRODUCT, PRODUCT_KEY, *LINEAGE),
            "One row per product, as last seen in the catalogue or, with none, on a line.",
            key=("product_key",),
            unique=True,
        )
        self.marts = (*self.shelves[0].parts.values(), self.customers, self.products)
        self.all = (
            *(WRITE_LOCK, META, BATCHES, LOADS, TOUCHED_DAYS, PROGRESS, OVERRIDES, FAILURES),
            MODELS_LOCK,
            *(RUN_METRICS, STEP_METRICS, INCIDENT_METRICS, METRICS),
            *(*self.staged.values(), *self.marts),
            *(table for shelf in self.shelves[1:] for table in shelf.parts.values()),
            *(
                KNOWN_COLUMNS,
                DAYS,
                UNRESOLVED,
                RESTATEMENTS,
                RATES,
                self.today,
                self.published_quarantine,
                ERASURES,
                CLOSES,
                CLOSED_ROWS,
            ),
            *DERIVED_TABLES,
        )
        self.by_place = {(getattr(settings.schemas, t.role), t.name): t for t in self.all}

    def _shelf(self, name: str, role: str, prefix: str) -> Shelf:
        def table(part: str, name: str, grain: str) -> Table:
            is_orders = part == "orders"
            rest = (*LINEAGE, *FETCH_HISTORY) if is_orders else (ORDER_DAY, *LINEAGE)
            return Table(
                role,
                f"{prefix}_{name}",
                (*self.fields[part], *rest, *DERIVED_COLUMNS[part]),
                f"One row per {grain}.",
                key=("order_id",),
                scanned_by=("order_day",),
                unique=is_orders,
                second_key=(BUYER_ID.name,) if is_orders and role == "marts" else (),
            )

        return Shelf(
            name,
            table("orders", "orders", "order: its newest version"),
            table("lines", "order_lines", "line of that version"),
            table("adjustments", "adjustments", "refund, return, exchange or edit of that version"),
            table("adjustment_lines", "adjustment_lines", "line that such a change names"),
        )
