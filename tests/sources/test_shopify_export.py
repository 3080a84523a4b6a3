"""Shopify's own export of orders, as a history."""

from decimal import Decimal

from tests.support.orders import D1, D2
from tests.support.sources import AMOUNTS, pick, stage

EXPORT = f"""Name,Email,Financial Status,Currency,Subtotal,Shipping,Taxes,Total,Discount Amount,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at,Refunded Amount,Id
#1001,ann@example.com,partially_refunded,USD,45.00,4.00,3.60,52.60,5.00,{D1} 21:30:00 -0400,2,Mug,10.00,MUG,,10.00,5551
#1001,ann@example.com,,,,,,,,{D1} 21:30:00 -0400,1,Lamp,30.00,LAMP,,,
#1002,bob@example.com,paid,USD,10.00,0.00,0.00,10.00,0.00,{D1} 22:00:00 -0400,1,Mug,10.00,MUG,{D2} 08:00:00 -0400,0.00,5552
#1003,eva@example.com,paid,EUR,119.00,11.90,20.90,130.90,0.00,{D1} 22:00:00 -0400,1,Hat,119.00,HAT,,0.00,5553
"""


def read(pipeline, text=EXPORT):
    (pipeline.folder / "old.csv").write_text(text)
    history = {"path": "old.csv", "before": D2, "format": "shopify_export"}
    pipeline.set(timezone="America/New_York", source__history=history)
    return stage(pipeline)


def test_amounts_are_net_of_any_tax_that_the_prices_include(pipeline):
    assert pick(read(pipeline)["orders"], AMOUNTS) == [
        ("5551", 50, 5, Decimal("3.60"), 4, 0, Decimal("52.60"), 10),
        ("5552", 10, 0, 0, 0, 0, 10, 0),
        ("5553", 100, 0, Decimal("20.90"), 10, 0, Decimal("130.90"), 0),  # at 19%
    ]


def test_an_order_with_a_time_of_cancellation_is_cancelled(pipeline):
    assert ("5552", "cancelled") in pick(read(pipeline)["orders"], "order_id status")
