"""What the tests of damage start from, and what they compare."""

from tests.support.orders import D1, D2, day_plus, order, orders, refunded

QUERIES = (
    *(f"select * from marts.fct_{name}" for name in ("orders", "order_lines", "adjustments")),
    *(f"select * from ops.{name}_orders" for name in ("held", "deleted", "unresolved")),
    "select * from ops.overrides",
    "select order_id, reason from ops.published_quarantine",
    "select customer_id, email from marts.dim_customers",
    "select sku from marts.dim_products",
)


def publish_two_days(pipeline, steps):
    """They have a refund across them, an order that waits for its day, and an unusable one."""
    pipeline.shop.put([*orders(8), order("unusable", total="ten")])
    steps.load(D1)
    early = order("early", day_plus(D1, -3), f"{D2}T09:00:00Z")
    pipeline.shop.put([refunded("A1", "4.00"), *orders(3, D2, "B"), early])
    steps.run(D2)


def stored(pipeline):
    """Include the load stamps. A restored column comes last, so the order of columns is ignored."""
    tables = pipeline.results(QUERIES)
    rows = [sorted(sorted(map(str, row)) for row in table) for table in tables]
    return rows, pipeline.report(), [pipeline.exported(day, "*") for day in (D1, D2)]
