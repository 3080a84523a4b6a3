"""A few rounds of the survival harness."""

from contextlib import ExitStack

import pytest

from tests.survival import Harness, behind_cutter


def test_duckdb_survives(pipeline):
    harness = Harness(pipeline, seed=7)
    for blow in ("kill", "overlap"):
        harness.round(blow)
    assert harness.counts["reads"]


@pytest.mark.parametrize("engine", ["postgres"])
def test_postgres_survives(pipeline, postgres):
    with ExitStack() as stack:
        harness = Harness(
            pipeline, 8, behind_cutter(stack, pipeline, postgres, pipeline.direct_url)
        )
        harness.round("kill")
        for _ in range(8):  # a run that fails early may never reach the chosen commit
            if harness.counts["connections cut"] < 2:
                harness.round("cut_commit")
    assert harness.counts["connections cut"]


def test_the_harness_notices_a_lost_order(pipeline):
    harness = Harness(pipeline, seed=9)
    pipeline.execute("delete from marts.fct_orders where order_id = 'N1'")
    with pytest.raises(AssertionError):
        harness.compare()
