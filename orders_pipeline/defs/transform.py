"""Parquet → the `raw` tables → dbt's staging models, with any seeds and models that they read."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs, column_schema
from orders_pipeline.steps.transform import transform

# These select *, so dbt does not know their columns.
PASS_THROUGH = {
    "stg_orders": "orders",
    "int_orders_dedup": "orders",
    "stg_order_lines": "order_lines",
    "int_order_lines_dedup": "order_lines",
}


def step(specs: Specs) -> Step:
    raw = {
        name: specs.table(table, deps=[specs.key("lake/staged_orders")])
        for name, table in specs.tables.staged.items()
        if table.role == "raw"
    }
    models = specs.dbt_models("transform")
    for id_, spec in models.items():
        if like := PASS_THROUGH.get(specs.project.graph.nodes[id_].name):
            columns = column_schema(specs.tables.staged[like].columns)
            models[id_] = spec.replace_attributes(metadata={**columns, **spec.metadata})
    return Step(
        name="transform",
        work=transform,
        assets=raw | models,
        retry_policy=specs.retries("transform"),
    )
