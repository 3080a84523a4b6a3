"""The commands' arguments, and the homes that they keep apart."""

import os
import re

import pytest

from tests.driver import D1, D2, D3, Pipeline, orders


@pytest.mark.parametrize(
    "args",
    [
        ["run", "--date", "5 July"],
        ["run", "--date", "2020-01-01"],
        ["run", "--from-step", "lode"],
        ["backfill", "--from", D2, "--to", D1],
        ["run", "--env", "prod"],
        ["--env", "prod", "run"],
        ["override", "--date", D1, "--reason", " "],
        ["pause", "--until", "2020-01-01"],
        ["resolve", "--reason", "nothing is open"],
    ],
)
def test_bad_arguments_get_one_line(pipeline, args):
    assert pipeline(*args, expect=2).err.count("\n") == 1


def test_the_demo_says_so_and_keeps_to_its_own_home(tmp_path):
    demo = Pipeline(tmp_path)
    assert "demo" in demo.run(D1).err
    assert [path.name for path in demo.home.iterdir()] == ["demo"]
    answer = demo("sql", "select count(*) as n, max(total) as most from marts.fct_orders", "--json")
    assert (
        "demo" in answer.err
        and answer.json[0]["n"] > 200
        and isinstance(answer.json[0]["most"], str)
    )


def test_backfill_missing_reverse_and_dry_run(pipeline):
    pipeline.shop.put(orders(2, D2))
    pipeline.run(D2)
    assert f"{D1}, {D3}" in pipeline.backfill(D1, D3, "--missing", "--dry-run").out
    assert f"Not published: {D3} to" in pipeline("status").out
    assert re.findall(
        r"Run \w+: (\S+),", pipeline.backfill(D1, D3, "--missing", "--reverse").err
    ) == [D3, D1]
    assert "stage: 2026-07-05 done in" in pipeline("logs", "--date", D1, "--step", "stage").out


def test_a_warehouse_refuses_a_changed_zone(pipeline):
    pipeline.run()
    pipeline.set(timezone="Asia/Tokyo")
    assert "built with timezone = UTC" in pipeline.run(expect=1).err


def test_demo_and_real_runs_never_share_a_dagster_home(pipeline):
    (pipeline.folder / "dagster.yaml").write_text("telemetry: {enabled: false}")
    os.environ["DAGSTER_HOME"] = str(pipeline.folder)
    pipeline.run()
    pipeline.set(source__url=None, source__client_id=None, source__client_secret=None)
    assert "holds runs on real data" in pipeline.run(expect=2).err
