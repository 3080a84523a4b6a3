"""What Dagster shows, and what a team's own definitions, links and run config refer to."""

import pytest

from tests.support.home import LOGIN

ADDED_MODEL = {"models/marts/own.sql": "select * from {{ ref('sales_report') }}"}


@pytest.fixture(scope="module")
def definitions(setting_up):
    """Return them with everything that a setting or an added model brings."""
    with setting_up() as pipeline:
        pipeline.set(schedule__today_minutes=10)
        pipeline.add_to_dbt(ADDED_MODEL)
        return pipeline.definitions


def config_keys(schema, prefix=""):
    """Yield each key of a Dagster config, with a star if it is required."""
    for name, field in getattr(schema.config_type, "fields", {}).items():
        if hasattr(field.config_type, "fields"):
            yield from config_keys(field, f"{prefix}{name}.")
        else:
            yield f"{prefix}{name}{'*' if field.is_required else ''}"


def test_assets(definitions, frozen):
    frozen(
        "assets",
        sorted(
            f"{spec.key.to_user_string()}  group {spec.group_name}"
            + (", daily" if spec.partitions_def else "")
            + (", freshness policy" if spec.freshness_policy else "")
            for spec in definitions.resolve_all_asset_specs()
        ),
    )


def test_checks(definitions, frozen):
    graph = definitions.resolve_asset_graph()
    specs = map(graph.get_check_spec, graph.asset_check_keys)
    frozen(
        "checks",
        sorted(spec.key.to_user_string() + ("  blocks" if spec.blocking else "") for spec in specs),
    )


def test_jobs_and_their_config(definitions, frozen):
    lines = []
    for name in sorted(job.name for job in definitions.jobs):
        lines.append(name)
        ops = definitions.resolve_job_def(name).run_config_schema.config_type.fields["ops"]
        # A link in an alert fills these in. The others are Dagster's own, of inputs and outputs.
        lines += sorted(f"    ops.{key}" for key in config_keys(ops) if f"{name}.config." in key)
    frozen("jobs", lines)


def test_schedules_and_sensors(definitions, frozen):
    schedules = (
        f"schedule {s.name}  {s.cron_schedule}  runs {s.job_name}" for s in definitions.schedules
    )
    sensors = (f"sensor {sensor.name}" for sensor in definitions.sensors)
    frozen("automation", sorted([*schedules, *sensors]))


def test_resources_and_their_config(definitions, frozen):
    lines = []
    for name, resource in sorted(definitions.resources.items()):
        lines.append(name)
        if name != "orders_dbt":  # its config is dagster-dbt's
            lines += sorted(f"    {key}" for key in config_keys(resource.to_config_schema()))
    frozen("resources", lines)


def test_names_under_a_prefix_and_of_a_second_shop(pipeline, frozen):
    us = {"source": {"url": "https://us.example", **LOGIN}}
    pipeline.set(dagster__key_prefix="team", shops={"us": us})
    loaded = pipeline.definitions
    specs = loaded.resolve_all_asset_specs()
    kinds = {
        "asset": [s.key.to_user_string() for s in specs if s.key.path[-1] == "fct_orders"],
        "group": {spec.group_name for spec in specs},
        "job": [job.name for job in loaded.jobs],
        "schedule": [schedule.name for schedule in loaded.schedules],
        "sensor": [sensor.name for sensor in loaded.sensors],
        "resource": loaded.resources,
    }
    frozen(
        "prefixed", (f"{kind} {name}" for kind, names in kinds.items() for name in sorted(names))
    )
