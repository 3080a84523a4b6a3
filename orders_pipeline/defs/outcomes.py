"""Tell Dagster and the journal what a step did for each day."""

from collections.abc import Iterator
from datetime import date
from typing import Any

import dagster as dg

from orders_pipeline.alerts import journal, runs
from orders_pipeline.alerts.journal import Entry
from orders_pipeline.days import describe
from orders_pipeline.defs.assets import Catalogue
from orders_pipeline.errors import scrub
from orders_pipeline.settings import Step
from orders_pipeline.steps.context import Context, Outcome


def events(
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


def record(
    op: dg.OpExecutionContext, step: Step, outcome: Outcome, seconds: float, retrying: set[date]
) -> None:
    """Write the journal, from which incidents open and resolve."""
    context: Context = op.resources.run.context
    repair = op.run.tags.get(runs.REPAIR)

    def write(kind: Any, days: list[date], **facts: Any) -> None:
        entry = Entry(kind, context.clock(), step, sorted(days), op.run.run_id, **facts)
        journal.write(op.instance, entry)

    if done := list(outcome.succeeded):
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
