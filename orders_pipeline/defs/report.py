"""The facts → dbt's `sales_report`."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.report import report


def step(specs: Specs) -> Step:
    return Step(
        name="report",
        work=report,
        assets=specs.dbt_models("report"),
        retry_policy=specs.retries("report"),
    )
