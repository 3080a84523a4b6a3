"""If one of these fails after a Dagster upgrade, dagster_internals.py needs a look."""

import re
import threading

import dagster as dg

from orders_pipeline import dagster_internals as internals
from orders_pipeline.defs.factory import build_definitions
from tests.pipeline import D1, ROOT


def test_state_lives_under_the_home_and_outlives_the_instance(pipeline):
    with pipeline.instance() as instance:
        internals.remember(instance, "key", "value")
        assert not instance.telemetry_enabled and internals.run_capacity(instance) == 5
        assert "scheduler" in internals.unhealthy_daemons(instance)
        assert not internals.monitor_fails_foreign_runs(instance)
    with dg.DagsterInstance.from_config(str(ROOT)) as as_dagster_dev_finds_it:
        assert internals.recall(as_dagster_dev_finds_it, "key") == "value"
    assert not (ROOT / "history").exists()


def test_the_ui_hears_of_new_events(pipeline):
    heard = threading.Event()
    with pipeline.instance() as instance:
        run = instance.add_run(dg.DagsterRun("job", "00000000-0000-4000-8000-000000000000"))
        instance.watch_event_logs(run.run_id, None, lambda *_: heard.set())
        instance.report_engine_event("hello", run)
        assert heard.wait(20)


def test_backfills_are_submitted_and_cancelled(pipeline):
    definitions = build_definitions(pipeline.settings)
    with pipeline.instance() as instance:
        internals.submit_backfill(
            instance, definitions, [dg.AssetKey(["lake", "exports"])], [D1], {}
        )
        assert [internals.cancel_backfills(instance) for _ in range(2)] == [1, 0]


def test_no_other_module_imports_what_is_private():
    private = re.compile(r"(from|import) (dagster\w*\._|dbt\.)")
    users = {
        path.name
        for path in (ROOT / "orders_pipeline").rglob("*.py")
        if private.search(path.read_text())
    }
    assert users == {"dagster_internals.py", "worker.py", "shortcuts.py", "project.py"}


def test_every_asset_explains_itself_and_every_step_retries(pipeline):
    pipeline.set(retries__max=3, retries__load__max=7)
    definitions = build_definitions(pipeline.settings)
    dg.Definitions.validate_loadable(definitions)
    specs = {spec.key.to_user_string(): spec for spec in definitions.resolve_all_asset_specs()}
    assert all(spec.description and spec.owners for spec in specs.values())
    assert (
        specs["marts/fct_orders"].freshness_policy
        and specs["marts/fct_orders"].metadata["dagster/column_schema"]
    )
    ops = definitions.resolve_job_def("orders_chain").graph.iterate_op_defs()
    retries = {op.name: op.retry_policy.max_retries for op in ops if op.name != "finish"}
    assert retries.pop("load") == 7 and set(retries.values()) == {3} and len(retries) == 7
