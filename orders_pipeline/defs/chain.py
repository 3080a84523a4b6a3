"""The chain as one graph-backed asset: an op per step, each doing its share of the selection.

Dagster marks all of a run's partitions alike when an op returns its outputs. So the ops
report each day themselves, and the last one only declares the outputs.
"""

import time
import traceback
from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg

from orders_pipeline.alerts import runs
from orders_pipeline.days import describe
from orders_pipeline.defs.assets import Catalogue
from orders_pipeline.defs.outcomes import events, record
from orders_pipeline.defs.run import Run
from orders_pipeline.demo import connected_source
from orders_pipeline.errors import Problem, scrub
from orders_pipeline.settings import STEPS, Settings, Step
from orders_pipeline.steps.context import Context, Outcome
from orders_pipeline.steps.export import export
from orders_pipeline.steps.extract import extract
from orders_pipeline.steps.load import load
from orders_pipeline.steps.quality import quality
from orders_pipeline.steps.report import models, report
from orders_pipeline.steps.stage import stage
from orders_pipeline.steps.transform import transform


def _perform(
    op: dg.OpExecutionContext, step: Step, days: list[date], catalogue: Catalogue
) -> Outcome:
    context: Context = op.resources.run.enter(op)
    assets, checks = op.selected_asset_keys, op.selected_asset_check_keys
    if step == "extract":
        context.dbt.warm_up()
        with connected_source(context.settings) as source:
            return extract(context, days, source, repair=runs.REPAIR in op.run.tags)
    if step == "quality":
        ours = [check.spec for check in catalogue.checks if check.step == step]
        return quality(
            context, days, [c.name for c in ours if c.asset_key in assets and c.key not in checks]
        )
    if step == "models":
        selected = {asset.name for asset in catalogue.assets if asset.spec.key in assets}
        return models(
            context, days, selected | {c.id for c in catalogue.checks if c.spec.key in checks}
        )
    simple = {
        "stage": stage,
        "transform": transform,
        "load": load,
        "report": report,
        "export": export,
    }
    return simple[step](context, days)


def _give_up(op: dg.OpExecutionContext) -> dg.Failure:
    runs.mark_explained(op.instance, op.run.run_id)
    return dg.Failure(op.resources.run.summary(), allow_retries=False)


def _step_op(step: Step, settings: Settings, catalogue: Catalogue) -> dg.OpDefinition:
    retries, delay = settings.retries.of(step)
    asset_keys = {asset.spec.key for asset in catalogue.assets if asset.step == step}
    check_keys = {check.spec.key for check in catalogue.checks if check.step == step}

    @dg.op(
        name=step,
        ins={} if step == STEPS[0] else {"after": dg.In(dg.Nothing)},
        out=dg.Out(dg.Nothing),
        retry_policy=dg.RetryPolicy(retries, delay, dg.Backoff.EXPONENTIAL),
        required_resource_keys={"run"},
        tags={"dagster/priority": "-1"} if step == "models" else None,
    )
    def run_step(context: dg.OpExecutionContext) -> Iterator[Any]:
        run: Run = context.resources.run
        run.inherit(context, min(STEPS.index(step), STEPS.index("export")))
        every_day = runs.days_of(context.run)
        days = run.days_for(step, every_day)
        selected = (
            asset_keys & context.selected_asset_keys
            or check_keys & context.selected_asset_check_keys
        )
        if days and (selected or step == "models"):  # a model that does not parse has no asset
            if (
                current := context.instance.get_run_by_id(context.run.run_id)
            ) and current.status == runs.Status.CANCELING:
                raise dg.DagsterExecutionInterruptedError
            started = time.monotonic()
            try:
                outcome = _perform(context, step, days, catalogue)
            except Exception as error:
                if not isinstance(error, Problem):
                    context.log.error(scrub(traceback.format_exc()))
                outcome = Outcome(failed=dict.fromkeys(days, Problem.of(error)))
            seconds = time.monotonic() - started
            yield from events(context, step, outcome, catalogue)
            retrying = {
                d
                for d, p in outcome.failed.items()
                if p.transient and context.retry_number < retries
            }
            record(context, step, outcome, seconds, retrying)
            run.done.setdefault(step, set()).update(outcome.succeeded)
            run.failed |= {d: (step, p) for d, p in outcome.failed.items() if d not in retrying}
            if retrying:
                problem = outcome.failed[max(retrying)]
                run.context.say(
                    f"{step} will be retried ({context.retry_number + 1} of {retries}): {problem}"
                )
                raise dg.Failure(str(problem))
            if not run.done[step]:  # so that "re-execute from failure" resumes here
                raise _give_up(context)
            if selected:
                run.context.say(f"{step}: {describe(run.done[step])} done in {seconds:.1f} s")
        yield dg.Output(None)

    return run_step


def chain(settings: Settings, catalogue: Catalogue) -> dg.AssetsDefinition:
    specs = {asset.spec.key.to_python_identifier(): asset.spec for asset in catalogue.assets}
    checks = {check.spec.get_python_identifier(): check.spec for check in catalogue.checks}
    outputs = [*specs, *checks]
    ops = {step: _step_op(step, settings, catalogue) for step in STEPS}

    @dg.op(
        ins={"after": dg.In(dg.Nothing)},
        out={name: dg.Out(dg.Nothing, is_required=False) for name in outputs},
        required_resource_keys={"run"},
    )
    def finish(context: dg.OpExecutionContext) -> Iterator[Any]:
        """Fails the run if any of its days failed."""
        context.resources.run.inherit(context, len(STEPS))
        if context.resources.run.failed:
            raise _give_up(context)
        yield from ()

    @dg.graph(out={name: dg.GraphOut() for name in outputs})
    def orders() -> dict[str, Any]:
        last = ops["extract"]()
        for step in STEPS[1:-2]:
            last = ops[step](last)
        return dict(zip(outputs, finish([ops["export"](last), ops["models"](last)]), strict=True))

    return dg.AssetsDefinition(
        node_def=orders,
        specs=list(specs.values()),
        keys_by_input_name={},
        keys_by_output_name={name: spec.key for name, spec in specs.items()},
        check_specs_by_output_name=checks,
        backfill_policy=dg.BackfillPolicy.multi_run(settings.schedule.days_per_run),
        can_subset=True,
    )
