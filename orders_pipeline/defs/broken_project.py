"""A model that does not parse has no asset to turn red, so this one stands in for it."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg

from orders_pipeline.chain.execute import execute
from orders_pipeline.chain.step import Step
from orders_pipeline.defs.resources import Resources
from orders_pipeline.defs.specs import Specs
from orders_pipeline.errors import Problem
from orders_pipeline.runs import tags
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.outcome import Outcome


def definitions(
    specs: Specs, resources: Resources, problem: Problem
) -> tuple[Step, dg.Definitions]:
    def fail(context: Context, days: list[date]) -> Outcome:
        raise problem

    description = f"The dbt project needs mending:\n\n```\n{problem}\n```"
    spec = specs.asset("ops/dbt_project", description, [specs.key("marts/fct_orders")], ["dbt"])
    step = Step(name="models", work=fail, assets={"": spec}, retry_policy=specs.retries("models"))

    @dg.multi_asset(
        name=specs.settings.dagster.name("orders_models"),
        specs=[spec],
        backfill_policy=dg.BackfillPolicy.multi_run(specs.settings.schedule.days_per_run),
        required_resource_keys=resources.resource_keys,
        op_tags=tags.of_ops(specs.settings) | {tags.PRIORITY: "-1"},
    )
    def dbt_project(context: dg.AssetExecutionContext) -> Iterator[Any]:
        yield from execute(context.op_execution_context, resources, step, [step])

    return step, dg.Definitions([dbt_project])
