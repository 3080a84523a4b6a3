"""The models, seeds, snapshots and tests that users add, built by dagster-dbt's resource."""

from collections.abc import Iterator
from dataclasses import replace
from datetime import date
from functools import partial
from typing import Any

import dagster as dg
from dagster_dbt import dbt_assets

from orders_pipeline.chain.execute import execute
from orders_pipeline.chain.step import Step
from orders_pipeline.dbt.cli import DbtCli
from orders_pipeline.dbt.translator import Translator
from orders_pipeline.defs.resources import Resources
from orders_pipeline.defs.specs import Specs
from orders_pipeline.runs import tags
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.models import models
from orders_pipeline.steps.outcome import Outcome


def definitions(specs: Specs, resources: Resources) -> tuple[Step, dg.Definitions]:
    project, names = specs.project, specs.settings.dagster
    translator, dbt_key = Translator(project, specs.partitions), names.name("orders_dbt")
    step = Step(
        name="models",
        work=lambda context, days: Outcome(),  # each op narrows it to what is selected
        assets=specs.dbt_models("models"),
        checks=specs.dbt_tests("models"),
        retry_policy=specs.retries("models"),
    )
    options: dict[str, Any] = {
        "required_resource_keys": resources.resource_keys | {dbt_key},
        "retry_policy": step.retry_policy,
        "op_tags": tags.of_ops(specs.settings) | {tags.PRIORITY: "-1"},  # the export goes first
    }

    def build_selection(op: dg.OpExecutionContext) -> Iterator[Any]:
        assets = {id_: s for id_, s in step.assets.items() if s.key in op.selected_asset_keys}
        checks = [spec for spec in step.checks if spec.key in op.selected_asset_check_keys]
        ids = [*assets, *(spec.metadata["dagster_dbt/unique_id"] for spec in checks)]
        dbt: DbtCli = getattr(op.resources, dbt_key)

        def work(context: Context, days: list[date]) -> Outcome:
            build = partial(dbt.build, project, context.warehouse, context.say)
            return models(context, days, [project.graph.nodes[id_] for id_ in ids], build)

        selected = replace(step, work=work, assets=assets, checks=checks)
        yield from execute(op, resources, selected, [selected])

    assets = []
    if nodes := project.graph.models("models"):

        @dbt_assets(
            name=names.name("orders_models"),
            manifest=translator.manifest,
            project=translator.project,
            select=" ".join(node.selector for node in nodes),
            dagster_dbt_translator=translator,
            partitions_def=specs.partitions,
            backfill_policy=dg.BackfillPolicy.multi_run(specs.settings.schedule.days_per_run),
            **options,
        )
        def added_models(context: dg.AssetExecutionContext) -> Iterator[Any]:
            yield from build_selection(context.op_execution_context)

        assets.append(added_models)

    taken = {key for definition in assets for key in definition.check_keys}
    if others := [spec for spec in step.checks if spec.key not in taken]:

        @dg.multi_asset_check(
            name=names.name("orders_tests"), specs=others, can_subset=True, **options
        )
        def tests_of_our_tables(context: dg.AssetCheckExecutionContext) -> Iterator[Any]:
            yield from build_selection(context.op_execution_context)

        assets.append(tests_of_our_tables)

    return step, dg.Definitions(assets, resources={dbt_key: DbtCli.of(translator.project)})
