"""The sweep, the metrics, doctor and verify."""

import time
from contextlib import contextmanager
from datetime import UTC, date, datetime, timedelta
from decimal import Decimal

import dagster as dg
import pytest

from orders_pipeline.days import utc_now
from orders_pipeline.defs.factory import build_definitions
from orders_pipeline.demo.orders import DemoShop
from orders_pipeline.demo.server import Reply
from orders_pipeline.health import metrics
from orders_pipeline.health.sweep import examine, sweep
from orders_pipeline.operations.doctor import Doctor
from orders_pipeline.runs import journal
from orders_pipeline.settings.model import Demo
from orders_pipeline.steps.context import Context
from orders_pipeline.warehouse import open_warehouse
from tests.driver import D1, D2, day_plus, every_engine, order, orders

NOON = datetime(2026, 7, 15, 12, tzinfo=UTC)
YESTERDAY = date(2026, 7, 14)


def fill(pipeline, table, counts, last=YESTERDAY):
    """A table that something else loads at 02:10, a day at a time."""
    days = [last - timedelta(days=n) for n in reversed(range(len(counts)))]
    rows = " union all ".join(
        f"select date '{day}' as event_date, timestamp '{day_plus(day, 1)} 02:10:00' as loaded_at from generate_series(1, {count})"
        for day, count in zip(days, counts, strict=True)
    )
    pipeline.execute(
        f"create schema if not exists marts; drop table if exists marts.{table}; create table marts.{table} as {rows}"
    )


def found(pipeline, now=NOON, **options):
    with pipeline.instance() as instance:
        report = sweep(
            instance, open_warehouse(pipeline.settings), {"marts.fct_orders"}, now, **options
        )
    assert not report.errors
    return {(anomaly.table, anomaly.kind): anomaly.evidence for anomaly in report.anomalies}


@every_engine
def test_each_kind_fires_on_its_table_and_stays_silent_on_the_others(pipeline):
    odd = '"Odd ""name""; {x} %s --"'
    for table in ("healthy", "drifting", odd):
        fill(pipeline, table, [1000, 1010, 990, 1005, 995, 1000, 1020, 980, 1000])
    fill(pipeline, "collapsed", [1000, 1010, 990, 1005, 995, 1000, 1020, 980, 10])
    fill(pipeline, "stale", [1000] * 9, NOON.date() - timedelta(days=3))
    fill(pipeline, "weekly", [1000] * 9, NOON.date() - timedelta(days=3))
    fill(pipeline, "tmp_stale", [5], date(2020, 1, 1))
    pipeline.execute(
        """create schema other; create table other.log as select * from (values
            ('marts.healthy', 'failed', timestamp '2026-07-14 02:00', 'mended since'),
            ('marts.healthy', 'success', timestamp '2026-07-15 02:00', null),
            ('marts.a', 'FAILED', timestamp '2026-07-15 02:00', 'Delimiter not found <x>'),
            ('marts.b', 'running', timestamp '2026-07-15 02:00', null),
            ('marts.c', 'running', timestamp '2026-07-15 11:50', null)
        ) as t(table_name, status, started_at, error)"""
    )
    pipeline.set(
        sweep={
            "exclude": "tmp_*",
            "load_log": {"table": "other.log"},
            "tables": {"marts.weekly": {"sla_hours": 168}},
        }
    )
    found(pipeline)
    pipeline.execute(
        "alter table marts.drifting rename column loaded_at to _loaded_at; alter table marts.drifting add column n int"
    )
    anomalies = found(pipeline)
    assert set(anomalies) == {
        ("marts.collapsed", "row-count"),
        ("marts.stale", "freshness"),
        ("marts.drifting", "schema-drift"),
        ("marts.a", "failed-load"),
        ("marts.b", "failed-load"),
    }
    assert (
        anomalies["marts.drifting", "schema-drift"]
        == "renamed loaded_at to _loaded_at; added n (integer)"
    )
    assert anomalies["marts.a", "failed-load"].endswith("Delimiter not found <x>")
    assert len(found(pipeline, accept=["marts.drifting", "marts.collapsed"])) == 3


def test_dropped_retyped_and_nullable_columns_and_dropped_tables(pipeline):
    pipeline.execute(
        "create schema marts; create table marts.t (a int not null, b int, c int); create table marts.u (a int)"
    )
    assert not found(pipeline)
    pipeline.execute(
        "drop table marts.u; drop table marts.t; create table marts.t (a int, b varchar)"
    )
    assert list(found(pipeline).values()) == [
        "dropped c; a is now nullable; retyped b from integer to varchar",
        "the table was dropped, or can no longer be seen",
    ]
    assert not found(pipeline, accept=["marts.t", "marts.u"])


def test_a_table_without_dates_is_judged_by_earlier_sweeps(pipeline):
    pipeline.execute("create schema marts; create table marts.t as from range(1000)")
    assert not found(pipeline)
    pipeline.execute("insert into marts.t from range(30)")
    assert not found(pipeline)
    pipeline.execute("delete from marts.t where range >= 100")
    assert (
        found(pipeline)
        == found(pipeline)
        == {("marts.t", "row-count"): "130 rows, where earlier sweeps saw 1,030"}
    )
    assert not found(pipeline, accept=["marts.t"])


def test_sweeps_around_the_nightly_load_are_silent(pipeline):
    fill(pipeline, "t", [1000] * 20)
    tomorrow = NOON + timedelta(days=1)
    assert not found(pipeline, tomorrow.replace(hour=1)) and not found(
        pipeline, tomorrow.replace(hour=2, minute=20)
    )
    assert ("marts.t", "freshness") in found(pipeline, tomorrow.replace(hour=4))


def test_a_table_stale_for_30_sweeps_gets_one_message_and_one_draft(pipeline, receivers):
    fill(pipeline, "t", [50] * 3, date(2026, 7, 1))
    for hour in range(30):
        found(pipeline, NOON + timedelta(hours=hour))
    title = "[pipeline-health] marts.t: freshness"
    (message,), (issue,), (draft,) = (
        receivers.said(),
        receivers.issues,
        (pipeline.home / "incidents").iterdir(),
    )
    assert (
        title in message and issue["title"] == title and draft.read_text().startswith(f"# {title}")
    )
    assert "draft" in issue["labels"] and "assignees" not in issue and not receivers.events

    fill(pipeline, "t", [50] * 3)
    assert not found(pipeline) and len(receivers.said()) == 1  # silence is the all-clear
    found(pipeline, NOON + timedelta(days=3))
    assert len(receivers.said()) == 2 and len(receivers.issues) == 1  # the first is still open
    assert set(pipeline("sweep", "--json", expect=1).json["anomalies"][0]) == {
        "table",
        "kind",
        "evidence",
        "likely_cause",
    }


@pytest.mark.parametrize("engine", ["postgres"])
def test_a_table_that_errors_or_hangs_does_not_stop_the_rest_and_nothing_can_write(pipeline):
    fill(pipeline, "stale", [5], date(2020, 1, 1))
    pipeline.execute(
        """create view marts.slow as select now() as loaded_at from pg_sleep(10);
        create function marts.sneak() returns timestamp language sql as 'delete from marts.stale returning loaded_at';
        create view marts.sneaky as select marts.sneak() as loaded_at"""
    )
    pipeline.set(sweep__timeout_seconds=0.3)
    report = pipeline("sweep", "--json", expect=1).json
    errors = {error["table"]: error["error"] for error in report["errors"]}
    assert "timeout" in errors["marts.slow"] and "read-only" in errors["marts.sneaky"]
    assert [anomaly["table"] for anomaly in report["anomalies"]] == ["marts.stale"]


@pytest.mark.parametrize("engine", ["postgres"])
def test_our_own_failed_load_is_reported_verbatim_and_leaves_nothing(pipeline):
    pipeline.shop.put([order("a", D1), order("b", D2)])
    pipeline.run(D1)
    pipeline.execute(
        """create function marts.full() returns trigger language plpgsql as
        $$ begin raise exception 'could not extend file: No space left on device' using errcode = '53100'; end $$;
        create trigger disk before insert on marts.fct_order_lines execute function marts.full()"""
    )
    assert "F5 Warehouse load at load" in pipeline.run(D2, expect=1).err and pipeline.ids() == ["a"]
    evidence = found(pipeline, utc_now())["marts.fct_orders", "failed-load"]
    assert evidence == f"{D2}: could not extend file: No space left on device"
    pipeline.execute("drop trigger disk on marts.fct_order_lines")
    pipeline.run(D2, "--from-step", "load")
    assert not found(pipeline, utc_now())


@pytest.mark.parametrize("per_day", [100, 1])
def test_two_weeks_of_healthy_days_give_no_alert(pipeline, server, per_day):
    server.shop = DemoShop(Demo(orders_per_day=per_day))
    if per_day == 1:  # and some of its days are empty
        server.shop._day = lambda day: orders(8 * (day.day % 3 > 0), str(day), str(day))
    now = datetime(2026, 7, 6, 2, tzinfo=UTC)
    job = build_definitions(pipeline.settings, clock=lambda: now).resolve_job_def("orders_chain")
    context, memories = Context(pipeline.settings), {}
    with pipeline.instance() as instance:
        for _ in range(14 if per_day > 1 else 4):
            day = str(now.date() - timedelta(days=1))
            assert job.execute_in_process(
                {"loggers": {"console": {"config": {"log_level": "ERROR"}}}}, instance, day
            ).success
            for _ in range(4):
                report = examine(
                    context.warehouse, memories, context.own_tables(), now + timedelta(hours=5.9)
                )
                assert (report.anomalies, report.errors, report.tables) == ([], {}, 7)
                now += timedelta(hours=6)
        assert [
            entry
            for _, entry in journal.read(instance, pipeline.settings, 1.0)
            if entry.kind != "done"
        ] == []


@every_engine
def test_metrics_land_in_tables_and_in_the_ui(pipeline, engine):
    pipeline.shop.put([*orders(199), order("bad", total="?"), order("blocked", D2, total="1")])
    pipeline.run(D1)
    pipeline.run(D2, expect=1)
    assert "cost_per_run" not in pipeline("metrics", "--json").json["metrics"]
    pipeline("notify"), pipeline("resolve", "--reason", "known")
    pipeline.set(prices__run_hour=3600)
    pipeline.run(D1)
    values = pipeline("metrics", "--json").json["metrics"]
    assert (values["runs_success"], values["runs_failure"]) == (2, 1)
    assert values["invalid_percent"] == round(100 * 2 / 401, 4)
    assert (
        values["backlog_days"] == (date.fromisoformat(pipeline.due) - date.fromisoformat(D1)).days
    )
    ((seconds, cost, per_million),) = pipeline.rows(
        "select seconds, cost, cost_per_million from ops.run_metrics where cost is not null"
    )
    assert cost == seconds and per_million == pytest.approx(cost * 5000, abs=Decimal(1))
    assert {
        "delay_load_seconds",
        "p95_duration_seconds",
        "minutes_to_detect",
        "minutes_to_resolve",
        "data_age_hours",
    } <= set(values)
    with pipeline.instance() as instance:
        assert (
            build_definitions(pipeline.settings)
            .resolve_job_def("health_sweep")
            .execute_in_process(instance=instance)
            .success
        )
        plotted = instance.get_latest_materialization_event(
            dg.AssetKey(["ops", "pipeline_metrics"])
        )
    assert plotted.asset_materialization.metadata["runs_success"].value == 2


@pytest.mark.parametrize(
    ("records", "seconds", "cost", "warned"),
    [
        (1000, 14, 1, None),
        (1000, 16, 1, "duration is 160%"),
        (3000, 29, 3, None),
        (1000, 10, 2, "cost is 200%"),
    ],
)
def test_a_slow_or_costly_run_warns_allowing_for_volume(records, seconds, cost, warned):
    usual = {
        "run_id": "r",
        "status": "success",
        "steps": 8,
        "first_day": date.min,
        "last_day": date.min,
        "records": 1000,
        "seconds": 10,
        "cost": 1,
    }
    warning = metrics.warning(
        usual | {"records": records, "seconds": seconds, "cost": cost}, [usual] * 5
    )
    assert warned in warning if warned else warning is None


def test_doctor_says_what_it_found_and_what_to_do(pipeline, receivers):
    pipeline.set(
        source__secret_expires=day_plus(utc_now().date(), 1), source__client_secret="wrong"
    )
    checks = {
        check["check"]: check for check in pipeline("doctor", "--json", expect=1).json["checks"]
    }
    failing = {name for name, check in checks.items() if check["status"] == "fail"} - {"disk"}
    assert failing == {"daemon", "source", "secret", "previous day"}
    assert all(checks[name]["action"] for name in failing) and "401" in checks["source"]["found"]

    with pipeline.instance() as instance:
        build_definitions(pipeline.settings).resolve_job_def("pre_run_check").execute_in_process(
            instance=instance
        )
    pipeline("notify")
    assert "secret: expires" in receivers.said()[0]


def test_a_check_that_hangs_holds_up_no_other(pipeline):
    @contextmanager
    def hanging(settings):
        time.sleep(30)
        yield

    with pipeline.instance() as instance:
        findings = {
            f.check: f
            for f in Doctor(instance, pipeline.settings, hanging, utc_now()).examine(timeout=3)
        }
    assert "no answer" in findings["source"].found and findings["lake"].status == "ok"


@pytest.mark.parametrize(
    ("damage", "check"),
    [
        ("update marts.fct_orders set total = 9 where order_id = 'A1'", "raw to facts"),
        ("insert into marts.fct_order_lines from marts.fct_order_lines limit 1", "duplicates"),
        ("update marts.sales_report set gross = gross + 0.01", "facts to report"),
        ("delete from marts.fct_order_lines where order_id = 'A1'", "fct_order_lines to export"),
        ("update ops.loads set _load_ts = _load_ts - interval 25 hour", "freshness"),
    ],
)
def test_verify_finds_damage(pipeline, damage, check):
    pipeline.shop.put(orders(3))
    pipeline.run()
    pipeline("verify", "--date", D1)
    pipeline.execute(damage)
    assert check in [
        c["check"]
        for c in pipeline("verify", "--date", D1, "--json", expect=1).json["checks"]
        if c["status"] == "fail"
    ]


def test_a_failing_upkeep_job_opens_an_incident_that_its_next_success_resolves(pipeline):
    pipeline.set(start_date=pipeline.due)
    pipeline.run(pipeline.due)
    job = build_definitions(pipeline.settings).resolve_job_def("reconcile_counts")
    for reply, open_ in ((Reply(403, b"no"), ["F1"]), (None, [])):
        pipeline.server.before = lambda request, reply=reply: reply
        with pipeline.instance() as instance:
            job.execute_in_process(instance=instance, raise_on_error=False)
        assert [
            incident["cause"] for incident in pipeline("notify", "--json").json["incidents"]
        ] == open_


@pytest.mark.parametrize(
    "statement", ["delete from marts.t", "delete from marts.t where event_date < '2026-07-12'"]
)
def test_a_dated_table_that_is_emptied_fires(pipeline, statement):
    fill(pipeline, "t", [100] * 20)
    assert not found(pipeline)
    pipeline.execute(statement)
    assert list(found(pipeline)) == [("marts.t", "row-count")]


def test_late_loaders_closed_weekends_and_event_times_are_silent(pipeline):
    counts = [
        0 if (YESTERDAY - timedelta(days=n)).weekday() > 4 else 500 for n in reversed(range(42))
    ]
    for name, daily in (("late", [500] * 42), ("weekdays", counts)):
        fill(pipeline, name, daily)
    pipeline.execute(
        """alter table marts.late rename to all_late; alter table marts.weekdays rename to all_weekdays;
        update marts.all_late set loaded_at = loaded_at + interval 4 hour"""
    )
    pipeline.set(sweep__exclude="all_*")
    for hours in range(0, 7 * 24, 5):
        now = NOON - timedelta(hours=hours, minutes=45)
        loaded = f"where loaded_at <= '{now:%F %T}'"
        pipeline.execute(
            f"""create or replace table marts.late as from marts.all_late {loaded};
            create or replace table marts.weekdays as from marts.all_weekdays {loaded};
            create or replace table marts.events as select event_date from marts.all_weekdays {loaded}"""
        )
        assert not examine(open_warehouse(pipeline.settings), {}, (), now).anomalies, now


@pytest.mark.parametrize("engine", ["postgres"])
def test_materialized_views_are_swept_partitions_are_not_and_a_wrong_schema_is_said(pipeline):
    pipeline.execute(
        """create schema marts; create materialized view marts.old as select timestamp '2020-01-01' as loaded_at;
        create table marts.whole (loaded_at timestamp) partition by range (loaded_at);
        create table marts.part partition of marts.whole default"""
    )
    pipeline.set(sweep__schemas="marts,martz")
    report = examine(open_warehouse(pipeline.settings), {}, (), NOON)
    assert (report.tables, [a.table for a in report.anomalies], list(report.errors)) == (
        2,
        ["marts.old"],
        ["martz.*"],
    )
