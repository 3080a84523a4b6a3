"""The replies → typed Parquet in the lake."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.stage import stage


def step(specs: Specs) -> Step:
    return Step(
        name="stage",
        work=stage,
        assets={
            "staged_orders": specs.asset(
                "lake/staged_orders",
                "Those replies typed by the declared schema, and unusable records with reasons.",
                deps=[specs.key("lake/raw_orders")],
                kinds=[specs.lake_kind, "parquet"],
                columns=specs.tables.staged["orders"].unstamped,
            )
        },
        retry_policy=specs.retries("stage"),
    )
