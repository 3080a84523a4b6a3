"""What passed the gate → the facts and dimensions, in one transaction."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.load import load

FACTS = "marts/fct_orders"


def step(specs: Specs) -> Step:
    gate = specs.key("ops/quality_gate")
    return Step(
        name="load",
        work=load,
        assets={table.name: specs.table(table, deps=[gate]) for table in specs.tables.marts},
        checks=[
            specs.check(
                "row_count",
                FACTS,
                "The day has as many orders as the load's plan called for, or it is rolled back.",
                blocking=True,
            ),
            specs.check(
                "deletions",
                FACTS,
                "Of the day's published orders, at most 5%, or five, are no longer listed.",
                blocking=True,
            ),
            specs.check(
                "schema", FACTS, "The table has just the declared columns.", blocking=False
            ),
        ],
        retry_policy=specs.retries("load"),
    )
