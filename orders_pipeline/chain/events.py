"""Tell Dagster what a step did for each day.

An asset that is selected and made for all of the run's days is a real output, on which
downstream assets run. Anything else that was made is reported by hand, day by day.
"""

from collections import defaultdict
from collections.abc import Iterator, Mapping, Sequence
from datetime import date
from typing import Any

import dagster as dg

from orders_pipeline.chain.progress import Progress
from orders_pipeline.chain.step import Step
from orders_pipeline.dagster_internals.runs import check_target
from orders_pipeline.errors import scrub
from orders_pipeline.runs import tags
from orders_pipeline.steps.outcome import CheckResult, Outcome

MOST_ORDERS_SHOWN = {"error": 10_000, "warn": 100}


def report(
    op: dg.OpExecutionContext, step: Step, outcome: Outcome, progress: Progress, owns_outputs: bool
) -> Iterator[Any]:
    outputs = op.selected_output_names if owns_outputs else set()
    for name, spec in step.assets.items():
        made = {day: _metadata(left[name]) for day, left in outcome.done.items() if name in left}
        output = spec.key.to_python_identifier()
        if output in outputs and made.keys() == set(progress.days):
            yield _output(spec, made)
            continue
        for day in sorted(made.keys() - (set() if output in outputs else outcome.unchanged)):
            yield dg.AssetMaterialization(spec.key, partition=str(day), metadata=made[day])
    yield from _restatements(op, step, outcome, progress)
    yield from _checks(op, step, outcome)
    for check in step.checks:
        days = {result.day for result in outcome.checks if result.name == check.name}
        if check.get_python_identifier() in outputs and days >= set(progress.days):
            yield dg.Output(None, check.get_python_identifier())


def _metadata(facts: Mapping[str, Any]) -> dict[str, Any]:
    return {"dagster/partition_row_count" if k == "rows" else k: v for k, v in facts.items()}


def _output(spec: dg.AssetSpec, made: dict[date, dict[str, Any]]) -> dg.Output[None]:
    for day, metadata in made.items():
        if metadata:
            dg.AssetExecutionContext.get().add_asset_metadata(metadata, spec.key, str(day))
    return dg.Output(None, spec.key.to_python_identifier())


def _restatements(
    op: dg.OpExecutionContext, step: Step, outcome: Outcome, progress: Progress
) -> Iterator[Any]:
    """A day that is red for a reason of its own gets an observation, so that it stays red."""
    stay_red = (
        outcome.still_blocked | outcome.failed.keys() | {*progress.days} - {*progress.in_play}
    )
    for day, made in sorted(outcome.restated.items()):
        kind = dg.AssetObservation if day in stay_red else dg.AssetMaterialization
        for name, facts in made.items():
            metadata = _metadata(facts) | {
                "restated_by": dg.MetadataValue.dagster_run(op.run.run_id)
            }
            event = kind(step.assets[name].key, "Restated", partition=str(day), metadata=metadata)
            if tags.BACKFILL_ID in op.run.tags:  # a backfill would count the day as one of its own
                op.instance.report_runless_asset_event(event)
            else:
                yield event


def _checks(op: dg.OpExecutionContext, step: Step, outcome: Outcome) -> Iterator[Any]:
    specs = {spec.name: spec for spec in step.checks}
    days_by_asset = defaultdict(set)
    for result in outcome.checks:
        days_by_asset[specs[result.name].asset_key].add(str(result.day))
    targets = {key: _newest(op.instance, key, days) for key, days in days_by_asset.items()}
    for result in outcome.checks:
        spec = specs[result.name]
        target = targets[spec.asset_key].get(str(result.day))
        # Dagster fails the whole op for a blocking result, though other days may go on.
        may_block = result.passed or not outcome.succeeded
        yield dg.AssetCheckEvaluation(
            asset_key=spec.asset_key,
            check_name=spec.name,
            passed=result.passed,
            severity=dg.AssetCheckSeverity(result.severity.upper()),
            description=scrub(result.summary) or None,
            metadata=result.metadata | _failing_orders(result),
            partition=str(result.day),
            blocking=spec.blocking and may_block,
            target_materialization_data=check_target(target) if target else None,
        )


def _newest(
    instance: dg.DagsterInstance, asset: dg.AssetKey, days: set[str]
) -> dict[str | None, dg.EventLogRecord]:
    found: dict[str | None, dg.EventLogRecord] = {}
    while missing := [day for day in days if day not in found]:
        wanted = dg.AssetRecordsFilter(asset, asset_partitions=missing)
        page = instance.fetch_materializations(wanted, limit=len(missing))
        found = {record.partition_key: record for record in reversed(page.records)} | found
        if not page.has_more:
            break
    return found


def _failing_orders(result: CheckResult) -> dict[str, Any]:
    shown = result.orders[: MOST_ORDERS_SHOWN[result.severity]]
    return {"failing_orders": table(shown)} if shown else {}


def table(rows: Sequence[Mapping[str, Any]]) -> dg.TableMetadataValue:
    """All as text, so that amounts keep every digit."""
    return dg.MetadataValue.table(
        [dg.TableRecord({k: "" if v is None else str(v) for k, v in row.items()}) for row in rows],
        schema=dg.TableSchema([dg.TableColumn(name) for name in rows[0]]),
    )
