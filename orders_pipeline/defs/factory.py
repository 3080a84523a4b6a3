"""Build all definitions from settings and a clock."""

import logging
import warnings
from collections.abc import Callable

import dagster as dg

from orders_pipeline.alerts.journal import JOURNAL
from orders_pipeline.dagster_internals import keep_demo_apart
from orders_pipeline.days import Clock, utc_now
from orders_pipeline.dbt.graph import Graph
from orders_pipeline.defs import schedules, upkeep
from orders_pipeline.defs.assets import Catalogue
from orders_pipeline.defs.chain import chain
from orders_pipeline.defs.run import Run
from orders_pipeline.errors import Problem, UsageError
from orders_pipeline.settings import Settings
from orders_pipeline.steps.context import Context

JOB = "orders_chain"


def build_catalogue(settings: Settings) -> Catalogue:
    warnings.filterwarnings("ignore", category=dg.PreviewWarning)
    warnings.filterwarnings("ignore", category=dg.BetaWarning)
    try:
        catalogue = Catalogue(settings, Context(settings).graph)
    except Problem as problem:  # runs will fail with this cause, and the alerts must stay up
        logging.getLogger(__name__).warning("The dbt project does not parse: %s", problem)
        return Catalogue(settings, Graph([]))
    known = {check.spec.name for check in catalogue.checks} - {"source_count"}
    for name in settings.checks.severity.keys() - known:
        raise UsageError(
            f"checks.severity.{name}: no such check; choose from {', '.join(sorted(known))}"
        )
    return catalogue


def build_definitions(
    settings: Settings,
    clock: Clock = utc_now,
    echo: Callable[[str], None] = lambda _: None,
    catalogue: Catalogue | None = None,
) -> dg.Definitions:
    catalogue = catalogue or build_catalogue(settings)
    orders = chain(settings, catalogue)

    @dg.resource
    def run(init: dg.InitResourceContext) -> Run:
        if init.instance:
            keep_demo_apart(init.instance, settings)
        return Run(Context(settings, init.run.run_id if init.run else "", clock), echo)

    journal = dg.AssetSpec(
        JOURNAL,
        description="What each step of each run did. Incidents open and resolve from it.",
        group_name="operations",
        owners=settings.owners,
    )
    whole_chain = dg.define_asset_job(JOB, [orders], description="Extract to export, for each day.")
    return dg.Definitions.merge(
        dg.Definitions(
            assets=[orders, journal],
            jobs=[whole_chain],
            schedules=[schedules.nightly(settings, JOB)],
            sensors=[schedules.alerts(settings, clock)],
            resources={"run": run},
            # A process per step costs seconds each, and would give up the warm dbt worker.
            executor=dg.in_process_executor,
        ),
        upkeep.definitions(settings, orders),
    )
