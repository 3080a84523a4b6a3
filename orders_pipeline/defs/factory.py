"""Build the definitions. Nothing here is global, so the result merges with a team's own."""

import warnings
from collections.abc import Callable
from importlib import import_module

import dagster as dg

from orders_pipeline.core.days import Clock, utc_now
from orders_pipeline.core.errors import UsageError
from orders_pipeline.core.settings import Settings
from orders_pipeline.dbt.project import Project
from orders_pipeline.defs import (
    assets,
    close,
    freshness,
    health,
    oncall,
    reconcile,
    schedules,
    sensors,
    today,
)
from orders_pipeline.defs.resources import Resources
from orders_pipeline.defs.specs import Specs
from orders_pipeline.orchestration.chain.graph import assets_of, nodes_of
from orders_pipeline.orchestration.chain.launch import Chain
from orders_pipeline.orchestration.chain.step import Step
from orders_pipeline.orchestration.runs.lookup import CHAIN_JOB

JOB_DESCRIPTION = (
    "Every step in turn. A backfill from this page has a run for each day, because Dagster counts "
    "a job's backfill by run. For many days, materialize from Lineage: it is many times faster."
)


def build_definitions(*shops: Settings, clock: Clock = utc_now) -> dg.Definitions:
    return dg.Definitions.merge(*(_of_one_shop(shop, clock) for shop in shops))


def _of_one_shop(settings: Settings, clock: Clock) -> dg.Definitions:
    specs, resources = _parts(settings, clock, echo=lambda _: None)
    chain, chain_definitions = _chain(specs, resources)
    return dg.Definitions.merge(
        chain_definitions,
        dg.Definitions(schedules=[schedules.nightly(settings), *schedules.upkeep(settings)]),
        freshness.definitions(specs, resources),
        sensors.definitions(specs, resources),
        health.definitions(specs, resources, chain),
        reconcile.definitions(specs, resources, chain),
        oncall.definitions(specs, resources, chain),
        today.definitions(specs, resources),
        close.definitions(resources, build_chain),
    )


def build_chain(settings: Settings, echo: Callable[[str], None]) -> Chain:
    """Build only the chain, for a command, which needs no schedules or sensors."""
    return _chain(*_parts(settings, utc_now, echo))[0]


def _parts(
    settings: Settings, clock: Clock, echo: Callable[[str], None]
) -> tuple[Specs, Resources]:
    warnings.filterwarnings("ignore", "Specifying a partitions_def on an AssetCheckSpec")
    project = Project(settings, while_parsing=lambda: import_module("dagster_dbt"))
    return Specs(project), Resources(settings, project, clock, echo)


def _chain(specs: Specs, resources: Resources) -> tuple[Chain, dg.Definitions]:
    settings = specs.settings
    steps = assets.steps(specs)
    if not specs.project.problem:
        _refuse_unknown_severities(settings, steps)
    nodes = nodes_of(steps, resources)
    by_key = dict(resources.by_key)
    for step in steps:
        by_key.update(step.resources)

    # A job takes its backfill policy from its assets, so it gets a copy with one day per run.
    # It selects only the daily assets, since Dagster would plan an event a day for the others too.
    name = settings.dagster.name(CHAIN_JOB)
    selection = [key for step in steps for key in step.daily_keys]
    unresolved = dg.define_asset_job(
        name, selection, description=JOB_DESCRIPTION, executor_def=dg.in_process_executor
    )
    daily = [assets_of(node, days_per_run=1) for node in nodes]
    job = dg.Definitions(daily, jobs=[unresolved], resources=by_key).resolve_job_def(name)

    chain_assets = [assets_of(node, settings.schedule.days_per_run) for node in nodes]
    return Chain(settings, steps, job), dg.Definitions(chain_assets, jobs=[job], resources=by_key)


def _refuse_unknown_severities(settings: Settings, steps: list[Step]) -> None:
    known = {c.name for step in steps if step.name in ("quality", "models") for c in step.checks}
    if unknown := settings.checks.severity.keys() - known:
        raise UsageError(
            f"checks.severity.{min(unknown)}: no such check; choose from {', '.join(sorted(known))}"
        )
