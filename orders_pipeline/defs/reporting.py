"""The facts → dbt's views in the schema `reporting`. Last, so that it holds up nothing else."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.reporting import reporting


def step(specs: Specs) -> Step:
    return Step(
        name="reporting",
        work=reporting,
        assets=specs.dbt_models("reporting"),
        retry_policy=specs.retries("reporting"),
    )
