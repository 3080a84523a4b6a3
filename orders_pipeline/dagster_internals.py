"""Every use of Dagster's non-public API. tests/test_dagster_internals.py guards an upgrade."""

import fcntl
import os
import time
from collections.abc import Iterator, Mapping, Sequence
from contextlib import ExitStack, contextmanager
from functools import cached_property
from pathlib import Path
from typing import Any

import dagster as dg
import sqlalchemy
import yaml
from dagster._core.instance.ref import InstanceRef
from dagster._core.storage.event_log import ConsolidatedSqliteEventLogStorage
from dagster._core.storage.event_log.polling_event_watcher import SqlPollingEventWatcher
from dagster._core.storage.runs import SqliteRunStorage
from dagster._serdes import ConfigurableClassData

from orders_pipeline.errors import UsageError
from orders_pipeline.settings import Settings, load_settings
from orders_pipeline.settings.model import shipped

LOCATION = "orders"  # as in workspace.yaml
ADVISORY_LOCK = 0x6F7264657273


def _pooled_engine(url: str) -> sqlalchemy.Engine:
    engine = sqlalchemy.create_engine(url, connect_args={"timeout": 60}, max_overflow=-1)
    # With the write-ahead log this is still safe against a crash, and needs no fsync per event.
    sqlalchemy.event.listen(engine, "connect", lambda c, _: c.execute("pragma synchronous = 1"))
    return engine


class EventLog(ConsolidatedSqliteEventLogStorage):
    """Dagster reopens SQLite and re-reads its schema for each event; a backfill has thousands."""

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        return _pooled_engine(self._conn_string)

    def _connect(self) -> Any:
        return self._engine.begin()

    @cached_property
    def _tables(self) -> set[str]:
        return set(sqlalchemy.inspect(self._engine).get_table_names())

    def has_table(self, table_name: str) -> bool:
        return table_name in self._tables

    def _has_asset_key_index_cols_on_connection(self, conn: Any) -> bool:
        return True

    # The stock watcher waits for the main file to change, which an open connection puts off.
    @cached_property
    def _poller(self) -> SqlPollingEventWatcher:
        return SqlPollingEventWatcher(self)

    def watch(self, run_id: str, cursor: str | None, callback: Any) -> None:
        self._poller.watch_run(run_id, cursor, callback)

    def end_watch(self, run_id: str, handler: Any) -> None:
        self._poller.unwatch_run(run_id, handler)

    def dispose(self) -> None:
        self._poller.close()
        self._engine.dispose()


class Runs(SqliteRunStorage):
    @classmethod
    def from_config_value(cls, inst_data: Any, config_value: Any) -> SqliteRunStorage:  # type: ignore[override]
        return cls.from_local(inst_data=inst_data, **config_value)

    @cached_property
    def _engine(self) -> sqlalchemy.Engine:
        return _pooled_engine(self._conn_string)

    def connect(self) -> Any:
        return self._engine.begin()

    def dispose(self) -> None:
        self._engine.dispose()


def _configured(module: str, name: str, **config: Any) -> ConfigurableClassData:
    return ConfigurableClassData(module, name, yaml.dump(config))


def _storage_under(folder: Path) -> dict[str, Any]:
    defaults: dict[str, Any] = dict(InstanceRef.config_defaults(str(folder)))
    defaults["run_storage"] = _configured(__name__, "Runs", base_dir=str(folder / "history"))
    defaults["event_log_storage"] = _configured(
        __name__, "EventLog", base_dir=str(folder / "history")
    )
    parts = {
        name: {
            "module_name": data.module_name,
            "class_name": data.class_name,
            "config_yaml": data.config_yaml,
        }
        for name in ("run_storage", "event_log_storage", "schedule_storage")
        if (data := defaults[name])
    }
    defaults["storage"] = _configured(
        "dagster._core.storage.legacy_storage", "CompositeStorage", **parts
    )
    # Steps log to the event log only, so capturing their output would just cost two processes.
    defaults["compute_logs"] = _configured(
        "dagster._core.storage.noop_compute_log_manager", "NoOpComputeLogManager"
    )
    if not (folder / "ready").exists():
        with _file_lock(folder / "ready.lock"):  # two first runs would both create the tables
            defaults["storage"].rehydrate().event_log_storage.dispose()
            (folder / "ready").touch()
    return defaults


class HomeInstance(dg.DagsterInstance):
    """Named in dagster.yaml. Without it, `dagster dev` forgets everything when it exits."""

    @staticmethod
    def config_schema() -> dict[str, Any]:
        return {}

    @staticmethod
    def config_defaults(base_dir: str) -> Mapping[str, Any]:
        ours = Path(base_dir) if (Path(base_dir) / "ready.lock").exists() else None
        return _storage_under(ours or load_settings().data_dir / "dagster")


def open_instance(settings: Settings) -> dg.DagsterInstance:
    if os.environ.get("DAGSTER_HOME"):
        instance = dg.DagsterInstance.get()
        keep_demo_apart(instance, settings)
        return instance
    folder = settings.data_dir / "dagster"
    folder.mkdir(parents=True, exist_ok=True)
    (folder / "ready.lock").touch()
    config_dir = str(shipped("dagster.yaml").parent)
    return dg.DagsterInstance.from_ref(InstanceRef.from_dir(str(folder), config_dir=config_dir))


def keep_demo_apart(instance: dg.DagsterInstance, settings: Settings) -> None:
    """With DAGSTER_HOME set, a demo's green days could otherwise pass for the real shop's."""
    kind, stored = "demo" if settings.is_demo else "real", recall(instance, "orders/data")
    if not stored:
        remember(instance, "orders/data", kind)
    elif stored != kind:
        raise UsageError(
            f"DAGSTER_HOME holds runs on {stored} data, and these settings are for {kind} data; "
            "unset it, or point it elsewhere"
        )


def recall(instance: dg.DagsterInstance, key: str) -> str:
    return instance.daemon_cursor_storage.get_cursor_values({key}).get(key, "")


def remember(instance: dg.DagsterInstance, key: str, value: str) -> None:
    instance.daemon_cursor_storage.set_cursor_values({key: value})


@contextmanager
def _file_lock(path: Path) -> Iterator[None]:
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        fcntl.flock(file, fcntl.LOCK_EX)
        yield


@contextmanager
def exclusively(instance: dg.DagsterInstance, settings: Settings) -> Iterator[None]:
    """One holder at a time: across machines if Dagster is on Postgres, else on this one."""
    with ExitStack() as stack:
        if type(instance.run_storage).__module__.startswith("dagster_postgres"):
            connection = stack.enter_context(instance.run_storage.connect())  # type: ignore[attr-defined]
            connection.exec_driver_sql(f"select pg_advisory_lock({ADVISORY_LOCK})")
            stack.callback(
                connection.exec_driver_sql, f"select pg_advisory_unlock({ADVISORY_LOCK})"
            )
        else:
            stack.enter_context(_file_lock(settings.data_dir / "alerts.lock"))
        yield


def execute_here(
    instance: dg.DagsterInstance,
    job: dg.JobDefinition,
    assets: Sequence[dg.AssetKey] | None,
    run_id: str,
    tags: Mapping[str, str],
) -> None:
    """As `execute_in_process`, but the run names its code location, so the UI can re-execute it."""
    from dagster._core.definitions.job_base import InMemoryJob
    from dagster._core.execution.api import execute_run
    from dagster._core.remote_origin import (
        RegisteredCodeLocationOrigin,
        RemoteJobOrigin,
        RemoteRepositoryOrigin,
    )

    repository = RemoteRepositoryOrigin(RegisteredCodeLocationOrigin(LOCATION), "__repository__")
    run = instance.create_run_for_job(
        job,
        run_id=run_id,
        run_config={"loggers": {"console": {"config": {"log_level": "CRITICAL"}}}},
        tags=tags,
        asset_selection=frozenset(assets) if assets else None,
        remote_job_origin=RemoteJobOrigin(repository, job.name),
    )
    execute_run(InMemoryJob(job), run, instance)


def submit_backfill(
    instance: dg.DagsterInstance,
    definitions: dg.Definitions,
    assets: Sequence[dg.AssetKey],
    partitions: Sequence[str],
    tags: Mapping[str, str],
) -> str:
    """As the UI does. The daemon picks it up, whichever run launcher it has."""
    from dagster._core.execution.backfill import PartitionBackfill
    from dagster._core.utils import make_new_backfill_id

    backfill = PartitionBackfill.from_asset_partitions(
        backfill_id=make_new_backfill_id(),
        asset_graph=definitions.resolve_asset_graph(),
        partition_names=partitions,
        asset_selection=assets,
        tags=tags,
        backfill_timestamp=time.time(),
        dynamic_partitions_store=instance,
        all_partitions=False,
        title=None,
        description=None,
        run_config=None,
    )
    instance.add_backfill(backfill)
    return str(backfill.backfill_id)


def cancel_backfills(instance: dg.DagsterInstance) -> int:
    from dagster._core.execution.backfill import BulkActionsFilter, BulkActionStatus

    active: Any = instance.get_backfills(BulkActionsFilter(statuses=[BulkActionStatus.REQUESTED]))
    for backfill in active:
        instance.update_backfill(backfill.with_status(BulkActionStatus.CANCELING))
    return len(active)


def cancel_launched_run(instance: dg.DagsterInstance, run_id: str) -> None:
    instance.run_coordinator.cancel_run(run_id)


def monitor_fails_foreign_runs(instance: dg.DagsterInstance) -> bool:
    """On Kubernetes, run monitoring fails any run for which it finds no Job."""
    return (
        instance.run_monitoring_enabled and instance.run_launcher.supports_check_run_worker_health
    )


def run_capacity(instance: dg.DagsterInstance) -> int | None:
    queue = instance.get_concurrency_config().run_queue_config
    return queue.max_concurrent_runs if queue and queue.max_concurrent_runs >= 0 else None


def unhealthy_daemons(instance: dg.DagsterInstance) -> list[str]:
    statuses = instance.get_daemon_statuses().values()
    return sorted(s.daemon_type.lower() for s in statuses if s.required and not s.healthy)


def _states(instance: dg.DagsterInstance, names: Sequence[str]) -> list[Any]:
    return [s for s in instance.all_instigator_state() if s.instigator_name in names]


def is_running(instance: dg.DagsterInstance, name: str) -> bool | None:
    """None until a daemon has seen the schedule or someone has switched it."""
    return next((state.is_running for state in _states(instance, [name])), None)


def switch_schedules(instance: dg.DagsterInstance, names: Sequence[str], on: bool) -> None:
    from dagster._core.scheduler.instigation import InstigatorStatus, ScheduleInstigatorData

    for state in _states(instance, names):
        if state.is_running != on:
            status = InstigatorStatus.RUNNING if on else InstigatorStatus.STOPPED
            since_now = ScheduleInstigatorData(state.instigator_data.cron_schedule, time.time())
            instance.update_instigator_state(state.with_status(status).with_data(since_now))
