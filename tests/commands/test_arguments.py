"""Wrong usage and wrong settings get one line, and exit status 2."""

import pytest

from tests.support.marks import slow
from tests.support.orders import D1, D2


@pytest.mark.parametrize(
    "args",
    [
        ["run", "--date", "5 July"],
        ["run", "--date", "2020-01-01"],
        ["run", "--date", "2999-01-01"],
        ["run", "--from-step", "lode"],
        ["backfill", "--from", D2, "--to", D1],
        ["run", "--env", "prod"],
        ["--env", "prod", "run"],
        ["run", "--shop", "nowhere"],
        ["override", "--date", D1, "--reason", " "],
        ["erase", "--reason", "nobody is named"],
        ["pause", "--until", "2020-01-01"],
        ["pause", "--until", "soon"],
        ["preview", "--history"],
        ["resolve", "--reason", "nothing is open"],
        ["sql", "select 1; select 2"],
        ["sql", "select 1", "--json", "--csv"],
    ],
    ids=lambda args: " ".join(map(str, args)),
)
def test_bad_arguments(pipeline, args):
    assert pipeline(*args, expect=2).err.count("\n") == 1


@pytest.mark.parametrize(
    ("setting", "value", "named"),
    [
        ("schemas__marts", "warehouse", "schemas.marts"),
        ("home", "a\\b", "ORDERS_HOME"),
        ("home", "what?", "ORDERS_HOME"),
        ("start_date", "1/2/2026", "start_date"),
        ("start_date", "0", "start_date"),
    ],
)
def test_a_setting_that_cannot_work_is_refused_by_name_before_anything_is_written(
    pipeline, setting, value, named
):
    pipeline.set(**{setting: value})
    assert named in pipeline("run", expect=2).err and not any(pipeline.folder.iterdir())


@slow
def test_a_severity_for_a_check_that_does_not_exist_is_refused(pipeline):
    pipeline.set(checks__severity__rowcount="error")
    assert "checks.severity.rowcount" in pipeline("run", expect=2).err
