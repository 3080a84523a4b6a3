"""The shop's API → the lake."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.extract import extract


def step(specs: Specs) -> Step:
    return Step(
        name="extract",
        work=extract,
        assets={
            "raw_orders": specs.asset(
                "lake/raw_orders",
                "The source's replies as sent, for every order changed or placed on the day.",
                kinds=[specs.lake_kind, "json"],
            )
        },
        checks=[
            specs.check(
                "source_count",
                "lake/raw_orders",
                "Each listing held as many distinct orders as the source counted.",
                blocking=True,
            )
        ],
        retry_policy=specs.retries("extract"),
    )
