"""Night by night ends where a fresh backfill would, and a restore gives the same again."""

import random
from decimal import Decimal

import pytest

from tests.driver import D1, day_plus, order, orders

DAYS = [day_plus(D1, n) for n in range(4)]
ORDER = "order_id, order_day, status, currency, updated_at, total, refunded, customer_id"
LINE = "order_id, line_id, amount"


class History:
    """A shop in which anything may happen to an order. It knows what ought to be published."""

    def __init__(self, shop, rng):
        self.shop, self.rng, self.orders, self.spoilt = shop, rng, {}, {}

    def put(self, record, spoilt=None):
        name = record["order_id"]
        self.orders[name], self.spoilt[name] = record, spoilt
        faults = {"unusable": {"tax": "n/a"}, "wrong": {"tax": "0.07"}, None: {}}
        self.shop.put([record | faults[spoilt]])

    def live_through(self, day):
        rng = self.rng
        for record in orders(2, day, f"steady-{day}-"):
            self.put(record)
        for n in range(5):
            amounts = [f"{rng.randrange(100, 9999) / 100:.2f}" for _ in range(rng.randrange(1, 4))]
            new = order(f"{day}-{n}", day, amounts=amounts, currency=rng.choice(["EUR", "USD"]))
            self.put(new, rng.choice([None] * 8 + ["unusable", "wrong"]))
        changeable = sorted(name for name in self.orders if not name.startswith("steady"))
        for name in rng.sample(changeable, 4):
            self.change(self.orders[name], day)

    def change(self, old, day):
        rng, later = self.rng, {"updated_at": f"{day}T2{self.rng.randrange(4)}:30:00Z"}
        refund = {"refunded": f"{Decimal(old['total']) * rng.randrange(5) / 4:.2f}"}
        match rng.choice(["refund", "spoil", "spoil", "cancel", "delete", "silent", "redate"]):
            case "refund":
                self.put(old | later | refund)
            case "spoil":
                self.put(old | later | refund, rng.choice(["unusable", "wrong"]))
            case "cancel":
                self.put(old | later | {"status": "cancelled"})
            case "delete":
                self.shop.delete(self.orders.pop(old["order_id"])["order_id"])
            case "silent":
                self.put(old | refund)
            case "redate":
                moved = f"{rng.choice(DAYS[: DAYS.index(day) + 1])}T05:00:00Z"
                self.put(old | {"order_date": moved, "updated_at": moved})

    def sales(self, keep):
        sums = {}
        for name, record in self.orders.items():
            is_published = not self.spoilt[name] or (keep and self.spoilt[name] == "wrong")
            if is_published and record["status"] != "cancelled":
                key = record["order_date"][:10], record["currency"]
                one = (1, Decimal(record["total"]), Decimal(record["refunded"]))
                sums[key] = tuple(map(sum, zip(sums.get(key, (0, 0, 0)), one, strict=True)))
        return sums


def override(pipeline, day, keep):
    pipeline(
        "override", "--date", day, "--reason", "r", "--delete", *["--keep"] * keep, expect=None
    )


def settle(pipeline, keep):
    """Override whatever is blocked or in quarantine."""
    for _ in range(3):
        days = pipeline("status", "--json", "--from", DAYS[0], "--to", DAYS[-1], expect=None).json[
            "days"
        ]
        waiting = [d["day"] for d in days if d["state"] == "blocked" or "quarantine" in d["note"]]
        for day in waiting:
            override(pipeline, day, keep)
        if not waiting:
            return
    raise AssertionError(days)


def published(pipeline):
    return (
        sorted(pipeline.rows(f"select {ORDER} from marts.fct_orders")),
        sorted(pipeline.rows(f"select {LINE} from marts.fct_order_lines")),
        sorted(
            pipeline.rows("""select order_day, currency, orders, gross, refunded, net,
            cancelled_orders, quarantined_orders from marts.sales_report""")
        ),
        [
            (pipeline.exported(d, ORDER), pipeline.exported(d, LINE, "fct_order_lines"))
            for d in DAYS
        ],
    )


@pytest.mark.parametrize(("seed", "engine"), [(1, "duckdb"), (2, "postgres")])
def test_a_random_history(pipeline, seed):
    rng, keep = random.Random(seed), seed % 2 == 0
    history = History(pipeline.shop, rng)
    for night, day in enumerate(DAYS):
        history.live_through(day)
        if pipeline.run(day, expect=None).status and rng.random() < 0.6:
            override(pipeline, day, keep)
        if rng.random() < 0.4:
            step = rng.choice(["extract", "stage", "load"])
            pipeline.run(rng.choice(DAYS[: night + 1]), "--from-step", step, expect=None)
    whole = ("--from", DAYS[0], "--to", DAYS[-1], "--deep")
    settle(pipeline, keep)
    pipeline("reconcile", *whole, "--repair", expect=None)
    settle(pipeline, keep)
    pipeline("reconcile", *whole)
    assert {k: v for k, v in pipeline.report().items() if v[0]} == history.sales(keep)
    night_by_night = published(pipeline)

    pipeline.lose_warehouse()
    pipeline.lake.delete(pipeline.lake.keys("exports"))
    requests = pipeline.server.statuses.total()
    pipeline("restore")
    assert published(pipeline) == night_by_night and pipeline.server.statuses.total() == requests

    pipeline.lose_warehouse()
    pipeline.set(home=pipeline.folder / "fresh")
    pipeline.backfill(DAYS[0], DAYS[-1], expect=None)
    settle(pipeline, keep)
    assert published(pipeline) == night_by_night
