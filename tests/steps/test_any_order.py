"""The same batches give the same facts in any order, any number of times.

Each seed has days and orders of its own. So many can share a warehouse and its statements, which
is what makes fifty of them quick. `make test-long` also runs each one alone.
"""

import random
from decimal import Decimal
from itertools import zip_longest

from tests.support.marks import fifty_seeds
from tests.support.orders import ancient_order, day_plus, days_from, order, orders

ROUNDS = 4
SHELVES = {
    "facts": ("marts.fct_orders", "marts.fct_order_lines"),
    "held": ("ops.held_orders", "ops.held_order_lines"),
    "deleted": ("ops.deleted_orders", "ops.deleted_order_lines"),
}


class Scenario:
    """Three days of a shop that may serve any version of an order: newer, older or as old."""

    def __init__(self, seed, shop):
        self.seed, self.shop, self.rng = seed, shop, random.Random(seed)
        self.days = days_from(day_plus("2026-01-01", 3 * seed), 3)
        self.served, self.placed = {}, {}
        self.fetches = []  # each is its day, and the orders that the shop had for it
        self.batches = []
        for day in self.days:  # so that no day ever loses over half, which would block it
            for record in orders(5, day, f"{seed}/{day}/"):
                self._serve(record)

    def _serve(self, record):
        self.served[record["order_id"]] = record
        self.shop.put([record])

    def change(self):
        rng = self.rng
        for name in (f"{self.seed}/{letter}" for letter in rng.sample("abcde", 3)):
            if name in self.served and rng.random() < 0.4:
                self.shop.delete(self.served.pop(name)["order_id"])
            else:
                placed = self.placed.setdefault(name, rng.choice(self.days))
                changed = f"{rng.choice(self.days)}T1{rng.randrange(2)}:00:00Z"
                amounts = [str(rng.randrange(1, 99))] * rng.randrange(3)
                self._serve(order(name, placed, changed, amounts))

    def choose_days(self):
        """Return the days to fetch next, and note what their batches will hold."""
        days = self.rng.sample(self.days, self.rng.randint(1, 2))
        listed = {
            day: [
                o
                for o in self.served.values()
                if day in (o["order_date"][:10], o["updated_at"][:10])
            ]
            for day in days
        }
        self.fetches.append(listed)
        return days

    def shuffled(self):
        twice = self.rng.sample(self.batches, 2)
        return self.rng.sample(self.batches + twice, len(self.batches) + 2)

    def truth(self):
        """Return each order's shelf and line amounts, by the rules of docs/rules.md."""
        newest, last_seen, last_listed = {}, {}, {}
        for number, listed in enumerate(self.fetches):
            for day, records in listed.items():
                last_listed[day] = number
                for record in records:
                    name = record["order_id"]
                    last_seen[name] = number
                    if record["updated_at"] >= newest.get(name, record)["updated_at"]:
                        newest[name] = record

        def shelf(name, day):
            if day not in last_listed:
                return "held"
            return "deleted" if last_listed[day] > last_seen[name] else "facts"

        return {
            name: (shelf(name, o["order_date"][:10]), [Decimal(n["amount"]) for n in o["lines"]])
            for name, o in newest.items()
        }


def stored(pipeline):
    found = [
        (name, (shelf, amounts))
        for shelf, (of_orders, of_lines) in SHELVES.items()
        for name, amounts in pipeline.rows(f"""
            select order_id, array(select amount from {of_lines} l where l.order_id = o.order_id)
            from {of_orders} o""")
    ]
    assert len(found) == len(dict(found)), "an order is stored twice"
    return dict(found)


@fifty_seeds
def test_any_order_of_loading_ends_with_each_orders_newest_version(pipeline, steps, seeds):
    pipeline.shop.put([ancient_order()])
    scenarios = [Scenario(seed, pipeline.shop) for seed in seeds]
    for _ in range(ROUNDS):
        chosen = {}
        for scenario in scenarios:
            scenario.change()
            chosen |= dict.fromkeys(scenario.choose_days(), scenario)
        for day, batch_id in steps.run(*chosen, until="quality").batch_ids.items():
            chosen[day].batches.append((day, batch_id))

    for turn in zip_longest(*(scenario.shuffled() for scenario in scenarios)):
        batches = dict(filter(None, turn))
        steps.load(*batches, start="load", batches=batches)

    truth = {name: found for scenario in scenarios for name, found in scenario.truth().items()}
    assert stored(pipeline) == truth  # each order's id starts with its seed
