"""A few rounds of the survival harness. `make test-long` has many more."""

from contextlib import ExitStack

import pytest

from tests.servers.cutter import behind_cutter
from tests.support.marks import long, on, slow
from tests.survival.harness import Harness

pytestmark = slow


def test_duckdb_survives_and_the_harness_notices_a_lost_order(pipeline, prepared, other_server):
    harness = Harness(pipeline, other_server, seed=7)
    for blow in ("kill", "damage"):
        harness.round(blow)
    assert harness.counts["reads"]
    pipeline.execute("delete from us_marts.fct_orders where order_day = '2026-07-05'")
    with pytest.raises(AssertionError):
        harness.compare()


@long
@on("postgres")
def test_postgres_survives_a_connection_that_is_cut_at_a_commit(
    pipeline, prepared, other_server, postgres
):
    with ExitStack() as stack:
        harness = Harness(pipeline, other_server, 8, behind_cutter(stack, pipeline, postgres))
        for _ in range(8):  # a run that fails early may never reach the chosen commit
            if not harness.counts["connections cut"]:
                harness.round("cut_commit")
    assert harness.counts["connections cut"]
