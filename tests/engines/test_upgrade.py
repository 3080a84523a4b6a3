"""What the first release stored opens, whole, with today's code.

The data is written by that release itself, taken from git, so no fixture can drift from it.
"""

import os
import shutil
import subprocess
import sys

import pytest

from tests.conftest import missing
from tests.driver import D1, D2, D3, ROOT, day_plus, order, orders

FIRST_RELEASE = "0e7c531"
D4 = day_plus(D3, 1)
OWN_TEST = """      - holds:
          name: total_is_modest
          arguments: {condition: total < 5000, show: [total]}

  - name: int_order_lines_dedup"""


@pytest.fixture(scope="session")
def first_release(tmp_path_factory):
    folder = tmp_path_factory.mktemp("first-release")
    archive = subprocess.run(["git", "-C", ROOT, "archive", FIRST_RELEASE], capture_output=True)
    if archive.returncode:
        missing(f"needs the git history, back to {FIRST_RELEASE}")
    subprocess.run(["tar", "-x", "-C", folder], input=archive.stdout, check=True)
    return folder


@pytest.fixture
def upgraded(pipeline, receivers, first_release):
    """D1 published, then a refund and a deletion; D2 overridden; D3 blocked, with its incident."""

    def old(*args, expect=0):
        line = [sys.executable, "-c", "from orders_pipeline.cli import main; main()", *args]
        env = os.environ | {"PYTHONPATH": str(first_release)}
        del env["ORDERS_DBT_CACHE"]
        done = subprocess.run(line, env=env, capture_output=True, text=True)
        assert done.returncode == expect, done.stdout + done.stderr

    project = shutil.copytree(first_release / "dbt_project", pipeline.folder / "project")
    (project / "models/marts/customer_value.sql").write_text(
        "select customer_id, sum(total - refunded) as net from {{ source('marts', 'fct_orders') }} group by 1"
    )
    (project / "models/staging/stg_orders.sql").write_text(
        "select * from {{ source('raw', 'orders') }} where true -- edited by its owner"
    )
    tests = project / "models/intermediate/intermediate.yml"
    tests.write_text(tests.read_text().replace("\n  - name: int_order_lines_dedup", OWN_TEST))
    pipeline.set(dbt_project=project, start_date=D1, schedule__sla_minutes=10**6)

    shop = pipeline.shop
    shop.put([*orders(10), order("unusable", total="ten")])
    old("run", "--date", D1)
    shop.delete("A9")
    shop.put([order("A1", f"{D1}T01:01:00Z", f"{D2}T08:00:00Z", refunded="4.00")])
    shop.put([order("early", day_plus(D1, -3), f"{D2}T09:00:00Z")])
    shop.put([*orders(3, D2, "B"), order("odd", D2, total="1.00")])
    shop.put([order("C0", D3), order("bad", D3, total="1.00")])
    old("backfill", "--from", D1, "--to", D3, expect=1)
    old("override", "--date", D2, "--reason", "a test order", "--by", "me")
    old("notify")
    return pipeline


@pytest.mark.parametrize("engine", ["duckdb", "postgres"])
def test_the_first_releases_warehouse_lake_incidents_and_dbt_project_carry_on(upgraded, receivers):
    pipeline = upgraded
    before = {(D1, "EUR"): (9, 90, 4), (D2, "EUR"): (3, 30, 0)}
    assert pipeline.states() == {D1: "published", D2: "published", D3: "blocked"}
    assert "bad" in pipeline("failures", "--date", D3, expect=1).out
    (incident,) = pipeline("notify", "--json").json["incidents"]
    assert (incident["cause"], incident["days"]) == ("F4", [D3])
    assert len(receivers.threads) == 1  # what was announced is not announced again

    requests = len(pipeline.server.listings)
    assert pipeline.ids("ops.held_orders") == ["early"] and "early" not in pipeline.ids()
    facts = sorted(pipeline.rows("select * from marts.fct_orders"))
    pipeline.execute("update marts.fct_orders set refunded = 0")
    pipeline("restore")
    assert sorted(pipeline.rows("select * from marts.fct_orders")) == facts
    pipeline.backfill(D1, D2, "--from-step", "stage")  # the old lake; the old override holds
    assert len(pipeline.server.listings) == requests and pipeline.report() == before
    assert pipeline.ids("ops.deleted_orders") == ["A9"]
    assert pipeline.rows("select order_id, given_by from ops.overrides") == [("odd", "me")]

    pipeline.shop.put([order("bad", D3), order("huge", D4, amounts=("6000.00",))])
    assert "total_is_modest" in pipeline.backfill(D3, D4, expect=1).err
    pipeline.run(D3)
    pipeline.run(D2)
    assert pipeline.report() == before | {(D3, "EUR"): (2, 20, 0)}
    assert pipeline.value("select count(*) from marts.customer_value") == 1
    assert len(pipeline.exported(D1)) == 9
    for day in (D1, D2, D3):
        pipeline("verify", "--date", day)

    pipeline("override", "--date", D4, "--reason", "a real order", "--keep")
    assert "F4" not in [i["cause"] for i in pipeline("notify", "--json").json["incidents"]]
    before = pipeline.report()
    pipeline.lose_warehouse()
    pipeline("restore")
    assert pipeline.report() == before
    in_old_thread = [
        m["text"] for m in receivers.messages if m.get("thread_ts") == receivers.threads[0]["ts"]
    ]
    assert "Resolved" in in_old_thread[-1]


def test_damage_from_before_the_upgrade_is_not_taken_for_the_truth(upgraded):
    upgraded.execute("update marts.fct_orders set refunded = 0")
    upgraded("restore")
    assert upgraded.value("select sum(refunded) from marts.fct_orders") == 4
    assert upgraded.report() == {(D1, "EUR"): (9, 90, 4), (D2, "EUR"): (3, 30, 0)}
