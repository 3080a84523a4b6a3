"""The facts → Parquet files in the lake."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.export import export
from orders_pipeline.warehouse.tables import without_history


def step(specs: Specs) -> Step:
    facts = [specs.key("marts/fct_orders"), specs.key("marts/fct_order_lines")]
    report = [spec.key for spec in specs.dbt_models("report").values()]
    return Step(
        name="export",
        work=export,
        assets={
            "exports": specs.asset(
                "lake/exports",
                "One Parquet file of orders and one of lines per day, with no names or emails.",
                deps=[*facts, *report],
                kinds=[specs.lake_kind, "parquet"],
                columns=without_history(specs.tables.orders.columns),
            )
        },
        retry_policy=specs.retries("export"),
    )
