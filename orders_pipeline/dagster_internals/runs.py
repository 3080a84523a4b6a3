"""Execute, inspect and cancel runs."""

from collections.abc import Collection, Mapping
from typing import Any

import dagster as dg
from dagster._core.definitions.asset_checks.asset_check_evaluation import (
    AssetCheckEvaluationTargetMaterializationData,
)
from dagster._core.definitions.job_base import InMemoryJob
from dagster._core.execution.api import execute_run
from dagster._core.remote_origin import (
    RegisteredCodeLocationOrigin,
    RemoteJobOrigin,
    RemoteRepositoryOrigin,
)


def execute_here(
    instance: dg.DagsterInstance,
    location: str,
    job: dg.JobDefinition,
    assets: Collection[dg.AssetKey] | None,
    run_id: str,
    tags: Mapping[str, str],
) -> None:
    """As `execute_in_process`, but the run names its code location, so the UI can re-execute it."""
    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(location), "__repository__")
    run = instance.create_run_for_job(
        job,
        run_id=run_id,
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        tags=tags,
        asset_selection=frozenset(assets) if assets else None,
        remote_job_origin=RemoteJobOrigin(repository, job.name),
    )
    execute_run(InMemoryJob(job), run, instance)


def planned_steps(instance: dg.DagsterInstance, run: dg.DagsterRun) -> dict[str, Mapping[str, str]]:
    """The tags of each step that the run is to execute, by the step's key."""
    snapshot_id = run.execution_plan_snapshot_id
    plan = instance.get_execution_plan_snapshot(snapshot_id) if snapshot_id else None
    if not plan:
        return {}
    wanted = run.step_keys_to_execute or plan.step_keys_to_execute
    return {step.key: step.tags or {} for step in plan.steps if step.key in wanted}


def cancel_launched_run(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.run_coordinator.cancel_run(run_id)


def check_target(materialization: dg.EventLogRecord) -> Any:
    """The UI counts a day's check result only if it names the day's newest materialization."""
    return AssetCheckEvaluationTargetMaterializationData(
        storage_id=materialization.storage_id,
        run_id=materialization.run_id,
        timestamp=materialization.timestamp,
    )
