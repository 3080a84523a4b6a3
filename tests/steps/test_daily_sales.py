"""`daily_sales` and the needed rates read no order, and must still follow `reporting.sales`."""

import random

import pytest

from orders_pipeline.core.rules import MEASURES
from tests.support.marks import long
from tests.support.orders import D1, ancient_order, days_from, order

DAYS = days_from(D1, 4)
CURRENCIES = ("EUR", "USD", "GBP", "CHF", "SEK", "NOK", "DKK", "PLN")  # so that rows come and go
CHARGED = ("subtotal", "discount", "tax", "shipping", "other")


def random_change(rng, day):
    change = {"refunded_at": f"{day}T20:00:00Z", "amount": str(rng.choice((0, 7, 20)))}
    if change["amount"] != "0":
        change |= {part: "1" for part in ("tax", "shipping", "other") if rng.random() < 0.5}
    if rng.random() < 0.6:
        change["kind"] = "exchange"
        change |= {f"charged_{part}": str(rng.choice((0, 0, 2, -2))) for part in CHARGED}
    return change


def random_order(rng, order_id, updated):
    """Return an order with changes on any days, also before its own."""
    changes = [random_change(rng, day) for day in rng.choices(DAYS, k=rng.randrange(3))]
    return order(
        order_id,
        rng.choice(DAYS),
        updated,
        amounts=("100",),
        status=rng.choice(("paid", "paid", "paid", "pending", "cancelled")),
        currency=rng.choice(CURRENCIES),
        discount="10",
        tax="9",
        shipping="5",
        other="1",
        total="105",
        refunded=str(sum(int(change["amount"]) for change in changes)),
        refunds=changes,
    )


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=long) for n in range(1, 6))])
def test_the_days_and_their_rates_follow_every_change(pipeline, steps, seed):
    rng, file = random.Random(seed), pipeline.folder / "rates.csv"
    file.write_text("day,currency,rate\n" + "".join(f"{D1},{c},2\n" for c in CURRENCIES[1:]))
    pipeline.set(reporting__currency="EUR", reporting__rates=file)
    steady = [order(f"{day}-{n}", day) for day in DAYS for n in range(4)]
    pipeline.shop.put([ancient_order(), *steady])
    measures = ("orders", *MEASURES)
    sums = ", ".join(f"sum({measure})" for measure in measures)
    for days in (DAYS[1:2], DAYS[::2], DAYS):  # an order waits until its day is published
        updated = f"{days[-1]}T21:00:00Z"
        changed = [random_order(rng, number, updated) for number in rng.sample(range(30), 20)]
        pipeline.shop.put(changed)
        pipeline.shop.delete(changed[0]["order_id"])
        steps.load(*days)
        steps.run(*days, start="reporting")
        expected = pipeline.rows(f"select day, currency, {sums} from reporting.sales group by 1, 2")
        daily = f"select day, currency, {', '.join(measures)} from reporting.daily_sales"
        assert sorted(pipeline.rows(daily)) == sorted(expected)
        foreign = {(day, currency) for day, currency, *_ in expected if currency != "EUR"}
        assert set(pipeline.rows("select day, currency from ops.rates")) == foreign
