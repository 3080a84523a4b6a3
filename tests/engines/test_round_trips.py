"""On Redshift each round trip is queued and billed, so their number is the speed."""

import os
import re

import pytest

from tests.driver import D1, D2, order, orders
from tests.servers.counter import counting


@pytest.mark.parametrize(("engine", "most"), [("postgres", 120), ("redshift", 165)])
def test_a_night_with_a_late_refund_stays_within_its_round_trips(pipeline, most):
    pipeline.shop.put([*orders(5, D1), *orders(5, D2, "B")])
    with counting(os.environ["ORDERS_WAREHOUSE__URL"]) as (url, trips):
        pipeline.set(warehouse__url=url)
        pipeline.run(D1)
        pipeline.shop.put([order("A0", D1, f"{D2}T09:00:00Z", refunded="1.00")])
        trips.clear()
        pipeline.run(D2)
        count = len(trips)
        print(
            f"{count} round trips",
            *(" ".join(re.sub(r"--.*|/\*.*?\*/", "", sql).split())[:130] for sql in trips),
            sep="\n",
        )
        assert pipeline.report()[D1, "EUR"] == (5, 50, 1)
    assert count <= most
