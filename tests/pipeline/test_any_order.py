"""The version rule, as a seeded property."""

import random

import pytest

from orders_pipeline.steps.context import Context
from orders_pipeline.steps.load import load
from tests.driver import D1, D2, D3, order, orders


@pytest.mark.parametrize("seed", [1, 2])
def test_the_same_batches_give_the_same_facts_in_any_order_any_number_of_times(pipeline, seed):
    rng, dates, shop = random.Random(seed), (D1, D2, D3), pipeline.shop
    for day in dates:
        shop.put(orders(2, day, f"anchor{day}"))
    live, placed = set(), {}
    for _ in range(4):
        for name in rng.sample("abcdefgh", 5):
            if name in live and rng.random() < 0.4:
                shop.delete(name)
                live.remove(name)
            else:  # any version may come: newer, older or the same
                amounts = [str(rng.randrange(99))] * rng.randrange(3)
                shop.put(
                    [
                        order(
                            name,
                            placed.setdefault(name, rng.choice(dates)),
                            f"{rng.choice(dates)}T1{rng.randrange(2)}:00:00Z",
                            amounts,
                        )
                    ]
                )
                live.add(name)
        pipeline.backfill(*sorted(rng.choices(dates, k=2)))

    def facts():
        tables = (
            "marts.fct_orders",
            "marts.fct_order_lines",
            "ops.deleted_orders",
            "ops.deleted_order_lines",
            "ops.held_orders",
            "marts.dim_customers",
        )
        return [
            pipeline.rows(f"select * exclude (_load_id, _load_ts) from {table} order by all")
            for table in tables
        ]

    expected, batches = facts(), pipeline.rows("select batch_day, _batch_id from ops.loads")
    for _ in range(3):
        for table in (
            "marts.fct_orders",
            "marts.fct_order_lines",
            "marts.dim_customers",
            "ops.deleted_orders",
            "ops.deleted_order_lines",
            "ops.loads",
            "ops.days",
            "ops.held_orders",
            "ops.held_order_lines",
        ):
            pipeline.execute(f"delete from {table}")
        pipeline.lake.delete(pipeline.lake.keys("ledger/loads"))
        for day, batch_id in rng.sample(batches + rng.sample(batches, 2), len(batches) + 2):
            assert not load(
                Context(pipeline.settings, "again", batch_ids={day: batch_id}), [day]
            ).failed
        assert facts() == expected
