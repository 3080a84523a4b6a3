"""The steps as one graph-backed asset, in which each op owns its step's assets and checks.

Dagster marks all of a run's partitions alike when an op yields an output. With an asset per
step, one bad day would so hold back every day of its run. Here the ops are joined by a baton
instead, which they pass on for as long as any day is in play.
"""

from collections.abc import Iterator, Sequence
from typing import Any

import dagster as dg

from orders_pipeline.chain.execute import BATON, execute
from orders_pipeline.chain.step import Services, Step
from orders_pipeline.chain.stopping import interrupts_as_stops
from orders_pipeline.runs import tags


def _outputs(step: Step) -> list[str]:
    assets = [spec.key.to_python_identifier() for spec in step.assets.values()]
    return assets + [spec.get_python_identifier() for spec in step.checks]


def _inputs(step: Step, steps: Sequence[Step]) -> dict[str, dg.AssetKey]:
    """Other people's assets that the step must wait for."""
    ours = set().union(*(other.asset_keys for other in steps))
    parents = {dep.asset_key for spec in step.assets.values() for dep in spec.deps}
    return {key.to_python_identifier(): key for key in parents - ours}


def _op(step: Step, steps: Sequence[Step], services: Services) -> dg.OpDefinition:
    inputs = [*_inputs(step, steps), *([] if step is steps[0] else [BATON])]
    outputs = [*_outputs(step), *([] if step is steps[-1] else [BATON])]

    @dg.op(
        name=services.settings.dagster.name(f"orders_{step.name}"),
        ins={name: dg.In(dg.Nothing) for name in inputs},
        out={name: dg.Out(dg.Nothing, is_required=False) for name in outputs},
        retry_policy=step.retry_policy,
        required_resource_keys=services.resource_keys,
        tags=tags.of_ops(services.settings),
    )
    def run_step(context: dg.OpExecutionContext) -> Iterator[Any]:
        with interrupts_as_stops(context):
            yield from execute(context, services, step, steps)

    return run_step


def graph_of(steps: Sequence[Step], services: Services) -> dg.GraphDefinition:
    ops = [_op(step, steps, services) for step in steps]
    batons = [{}, *({BATON: dg.DependencyDefinition(step.name, BATON)} for step in steps[:-1])]
    return dg.GraphDefinition(
        name=services.settings.dagster.name("orders_etl"),
        node_defs=ops,
        dependencies={
            dg.NodeInvocation(op.name, alias=step.name): baton
            for op, step, baton in zip(ops, steps, batons, strict=True)
        },
        input_mappings=[
            dg.InputMapping(
                graph_input_name=name, mapped_node_name=step.name, mapped_node_input_name=name
            )
            for step in steps
            for name in _inputs(step, steps)
        ],
        output_mappings=[
            dg.OutputMapping(name, step.name, name) for step in steps for name in _outputs(step)
        ],
    )


def assets_of(
    graph: dg.GraphDefinition, steps: Sequence[Step], days_per_run: int
) -> dg.AssetsDefinition:
    specs = [spec for step in steps for spec in step.assets.values()]
    return dg.AssetsDefinition(
        node_def=graph,
        specs=specs,
        keys_by_input_name={k: v for step in steps for k, v in _inputs(step, steps).items()},
        keys_by_output_name={spec.key.to_python_identifier(): spec.key for spec in specs},
        check_specs_by_output_name={
            spec.get_python_identifier(): spec for step in steps for spec in step.checks
        },
        backfill_policy=dg.BackfillPolicy.multi_run(days_per_run),
        can_subset=True,
    )
