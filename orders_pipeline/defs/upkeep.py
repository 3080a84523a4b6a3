"""What runs beside the chain: the health sweep and metrics, the pre-run check, and reconciling."""

from collections.abc import Iterator
from contextlib import contextmanager
from datetime import datetime, timedelta
from typing import Any

import dagster as dg

from orders_pipeline.alerts import journal, pause, runs
from orders_pipeline.alerts.journal import Entry
from orders_pipeline.dagster_internals import submit_backfill
from orders_pipeline.days import ONE_DAY, describe, span
from orders_pipeline.defs.schedules import default_status
from orders_pipeline.demo import connected_source
from orders_pipeline.errors import Problem, UsageError
from orders_pipeline.health.doctor import Doctor
from orders_pipeline.health.metrics import collect
from orders_pipeline.health.sweep import sweep
from orders_pipeline.settings import Settings
from orders_pipeline.steps import reconcile
from orders_pipeline.steps.context import Context

DOCTOR_AHEAD = timedelta(minutes=30)


@contextmanager
def _journalled(op: dg.OpExecutionContext, name: str = "") -> Iterator[Context]:
    """A job's failure opens an incident, and its next success resolves it."""
    context: Context = op.resources.run.enter(op)
    step, run_id = name or op.run.job_name, op.run.run_id
    try:
        yield context
    except Exception as error:
        problem = Problem.of(error)
        policy = op.op_def.retry_policy
        if problem.transient and policy and op.retry_number < policy.max_retries:
            raise dg.Failure(str(problem)) from None
        text = f"{step}: {problem}"
        journal.write(
            op.instance, Entry("failed", context.clock(), step, [], run_id, text, problem.cause)
        )
        runs.mark_explained(op.instance, run_id)
        raise dg.Failure(str(problem), allow_retries=False) from None
    journal.write(op.instance, Entry("done", context.clock(), step, run_id=run_id))


def _health_assets(settings: Settings, retries: dg.RetryPolicy) -> list[dg.AssetsDefinition]:
    asset = dg.asset(
        key_prefix="ops",
        group_name="operations",
        owners=settings.owners,
        required_resource_keys={"run"},
        retry_policy=retries,
    )

    @asset
    def warehouse_health(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Freshness, row counts, schema drift and failed loads of every monitored table."""
        with _journalled(context.op_execution_context, "health_sweep") as ours:
            report = sweep(context.instance, ours.warehouse, ours.own_tables(), ours.clock())
        for anomaly in report.anomalies:
            context.log.warning(f"{anomaly.table}: {anomaly.kind}: {anomaly.evidence}")
        counts = {"tables": report.tables, "anomalies": len(report.anomalies)}
        return dg.MaterializeResult(metadata=counts | {"unreadable": len(report.errors)})

    @asset
    def pipeline_metrics(context: dg.AssetExecutionContext) -> dg.MaterializeResult[None]:
        """Run status, freshness, throughput, invalid records and cost, over 30 days."""
        with _journalled(context.op_execution_context, "metrics") as ours:
            metrics, _ = collect(context.instance, ours.ready_warehouse, ours.clock())
        return dg.MaterializeResult(metadata=metrics)

    return [warehouse_health, pipeline_metrics]


def _doctor_job(retries: dg.RetryPolicy) -> dg.JobDefinition:
    @dg.op(required_resource_keys={"run"}, retry_policy=retries)
    def doctor(context: dg.OpExecutionContext) -> None:
        with _journalled(context) as ours:
            findings = Doctor(
                context.instance, ours.settings, connected_source, ours.clock()
            ).examine()
            lines = [
                f"{f.check}: {f.found}. To do: {f.action}" for f in findings if f.status != "ok"
            ]
            if lines:
                text = "\n".join(["Before tonight's run:", *lines])
                context.log.warning(text)
                journal.write(context.instance, Entry("news", ours.clock(), text=text))

    @dg.job(description="`orders doctor`, half an hour before the nightly run.")
    def pre_run_check() -> None:
        doctor()

    return pre_run_check


def _reconcile_job(
    name: str, days: int, chain: dg.AssetsDefinition, retries: dg.RetryPolicy
) -> dg.JobDefinition:
    @dg.op(name=f"{name}_compare", required_resource_keys={"run"}, retry_policy=retries)
    def compare(context: dg.OpExecutionContext) -> None:
        with _journalled(context) as ours, connected_source(ours.settings) as source:
            last = ours.settings.due_day(ours.clock())
            # A day that was never published is the nightly run's to catch up.
            dates = sorted(
                reconcile.published_days(ours) & set(span(last - (days - 1) * ONE_DAY, last))
            )
            results = reconcile.reconcile(ours, source, dates, deep=name.endswith("contents"))
            if wrong := [result for result in results if result.differs]:
                tags = reconcile.repair_tags(wrong)
                graph = dg.Definitions(
                    [chain], resources={"run": dg.ResourceDefinition.none_resource()}
                )
                submit_backfill(
                    context.instance, graph, list(chain.keys), [str(r.day) for r in wrong], tags
                )
                ours.say(f"Repairing {describe(r.day for r in wrong)}: {tags[runs.REPAIR]}")

    @dg.job(
        name=name, description=f"Compare the last {days} days with the source, and repair them."
    )
    def job() -> None:
        compare()

    return job


def definitions(settings: Settings, chain: dg.AssetsDefinition) -> dg.Definitions:
    retries = dg.RetryPolicy(
        settings.retries.max, settings.retries.delay_seconds, dg.Backoff.EXPONENTIAL
    )
    assets = _health_assets(settings, retries)
    ahead = datetime.combine(settings.start_date, settings.schedule.at) - DOCTOR_AHEAD
    plan = settings.reconcile
    timetable: list[tuple[Any, str]] = [
        (dg.define_asset_job("health_sweep", assets), settings.sweep.cron),
        (_doctor_job(retries), f"{ahead.minute} {ahead.hour} * * *"),
    ]
    if settings.source.window.created_since:
        timetable += [
            (
                _reconcile_job("reconcile_counts", plan.counts_days, chain, retries),
                plan.counts_cron,
            ),
            (
                _reconcile_job("reconcile_contents", plan.contents_days, chain, retries),
                plan.contents_cron,
            ),
        ]
    schedules = [_schedule(settings, job, cron) for job, cron in timetable if cron]
    return dg.Definitions(assets, schedules, jobs=[job for job, _ in timetable])


def _schedule(settings: Settings, job: Any, cron: str) -> dg.ScheduleDefinition:
    def not_paused(context: dg.ScheduleEvaluationContext) -> bool:
        return job.name not in pause.SCHEDULES or not pause.held_until(
            context.instance, context.scheduled_execution_time
        )

    try:
        return dg.ScheduleDefinition(
            job.name,
            job=job,
            cron_schedule=cron,
            execution_timezone=settings.timezone,
            default_status=default_status(settings),
            should_execute=not_paused,
        )
    except dg.DagsterInvalidDefinitionError:
        raise UsageError(
            f"the cron setting of {job.name}, {cron!r}, is not a five-field cron line"
        ) from None
