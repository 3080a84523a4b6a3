"""The chain as one graph-backed asset: an op per step, each doing its share of the selection.

Dagster marks all of a run's partitions alike when an op returns its outputs. So the ops
report each day themselves, and the last one only declares the outputs.
"""

import time
import traceback
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from datetime import date
from typing import Any

import dagster as dg

from orders_pipeline.alerts import journal, runs
from orders_pipeline.alerts.journal import Entry
from orders_pipeline.days import describe
from orders_pipeline.defs.assets import Catalogue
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


@dataclass
class Run:
    """The resource that a run's ops share. A run started mid-chain begins with an empty one."""

    context: Context
    echo: Callable[[str], None]
    has_begun: bool = False
    done: dict[str, set[date]] = field(default_factory=dict)
    failed: dict[date, tuple[Step, Problem]] = field(default_factory=dict)

    def enter(self, op: dg.OpExecutionContext) -> Context:
        """From here on, what the steps say goes to this op's log."""

        def say(message: str) -> None:
            self.echo(message)
            op.log.info(message)

        self.context.say = say
        return self.context

    def inherit(self, op: dg.OpExecutionContext, first_step: int) -> None:
        """A re-execution skips the earlier steps, so the days that failed them stay failed."""
        parent = op.run.parent_run_id and op.instance.get_run_record_by_id(op.run.parent_run_id)
        begun, self.has_begun = self.has_begun, True
        if begun or not parent:
            return
        for _, entry in journal.read(op.instance, parent.create_timestamp.timestamp()):
            for step in (step for step in STEPS[:first_step] if step == entry.step):
                if entry.kind == "failed" and entry.run_id == op.run.parent_run_id:
                    self.failed |= dict.fromkeys(
                        entry.days, (step, Problem(entry.cause, entry.text))
                    )

    def days_for(self, step: Step, days: list[date]) -> list[date]:
        side_by_side = {"export", "models"}
        stopped = {d for d, (at, _) in self.failed.items() if {at, step} != side_by_side}
        return [day for day in days if day not in stopped | self.done.get(step, set())]

    def summary(self) -> str:
        days: dict[str, list[date]] = {}
        for day, (step, problem) in self.failed.items():
            days.setdefault(f"at {step}: {problem}", []).append(day)
        return "\n".join(f"{describe(dates)} failed {why}" for why, dates in days.items())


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


def _events(
    op: dg.OpExecutionContext, step: Step, outcome: Outcome, catalogue: Catalogue
) -> Iterator[Any]:
    selected, batch_ids = op.selected_asset_keys, op.resources.run.context.batch_ids
    assets = [
        asset for asset in catalogue.assets if asset.step == step and asset.spec.key in selected
    ]
    for day, left in sorted(outcome.done.items()):
        for asset in (asset for asset in assets if asset.name in left):
            metadata = {
                "dagster/partition_row_count" if k == "rows" else k: v
                for k, v in left[asset.name].items()
            }
            batch = {"batch_id": batch_ids[day]} if day in batch_ids else {}
            yield dg.AssetMaterialization(
                asset.spec.key, partition=str(day), metadata=metadata | batch
            )
    specs = {check.spec.name: check.spec for check in catalogue.checks}
    for result in (result for result in outcome.checks if result.name in specs):
        yield dg.AssetCheckEvaluation(
            asset_key=specs[result.name].asset_key,
            check_name=result.name,
            passed=result.passed,
            severity=dg.AssetCheckSeverity(result.severity.upper()),
            description=scrub(result.summary) or None,
            metadata=result.metadata,
            partition=str(result.day),
        )


def _record(
    op: dg.OpExecutionContext, step: Step, outcome: Outcome, seconds: float, retrying: set[date]
) -> None:
    """Write the journal, from which incidents open and resolve."""
    context: Context = op.resources.run.context
    repair = op.run.tags.get(runs.REPAIR)

    def write(kind: Any, days: list[date], **facts: Any) -> None:
        entry = Entry(kind, context.clock(), step, sorted(days), op.run.run_id, **facts)
        journal.write(op.instance, entry)

    if done := list(outcome.done.keys() - outcome.failed.keys()):
        staged = [outcome.done[day].get("staged_orders", {}) for day in done]
        invalid, rows = (
            sum(facts.get(name, 0) for facts in staged) for name in ("quarantined", "rows")
        )
        write("done", done, seconds=seconds, records=rows + invalid, invalid=invalid)
        if repair and step == "export":
            write("news", done, text=f"reconcile mended: {repair}")
    for name in {c.name for c in outcome.checks if not c.passed and c.severity == "warn"}:
        warned = [c for c in outcome.checks if c.name == name and not c.passed]
        text = f"warning from {name}: {warned[0].summary}"
        write("notice", [check.day for check in warned], text=text)
        context.say(f"{describe(check.day for check in warned)}: {text}")
    alike: dict[tuple[Any, ...], list[date]] = {}
    for day, problem in outcome.failed.items():
        resume_from = getattr(problem, "resume_from", step)
        alike.setdefault((problem.cause, resume_from, day in retrying), []).append(day)
    for (cause, resume_from, again), days in alike.items():
        text = str(outcome.failed[max(days)])
        if again:
            write("notice", days, text=f"attempt {op.retry_number + 1} failed, retrying: {text}")
            continue
        facts = {
            "backfill": runs.is_backfill(op.run),
            "wrong_data": bool(repair) and step != "models",
        }
        write("failed", days, text=text, cause=cause, resume_from=resume_from, **facts)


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
            yield from _events(context, step, outcome, catalogue)
            retrying = {
                d
                for d, p in outcome.failed.items()
                if p.transient and context.retry_number < retries
            }
            _record(context, step, outcome, seconds, retrying)
            run.done.setdefault(step, set()).update(outcome.done.keys() - outcome.failed.keys())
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
