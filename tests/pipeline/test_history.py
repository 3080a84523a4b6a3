"""Days from files or a table, beside those of the API."""

from decimal import Decimal

from tests.driver import D1, D2, D3, day_plus, every_engine, order

D4, D5 = day_plus(D3, 1), day_plus(D3, 2)
OLD = f"""order_id,order_date,status,currency,total
a,{D1} 10:00,paid,EUR,10.10
b,{D1} 11:00,paid,EUR,20.20
c,{D3} 11:00,cancelled,EUR,5
"""
EXPORT = f"""Name,Email,Financial Status,Currency,Subtotal,Shipping,Taxes,Total,Discount Amount,Created at,Lineitem quantity,Lineitem name,Lineitem price,Lineitem sku,Cancelled at,Refunded Amount,Id
#1001,ann@example.com,partially_refunded,USD,45.00,4.00,3.60,52.60,5.00,{D1} 21:30:00 -0400,2,Mug,10.00,MUG,,10.00,5551
#1001,ann@example.com,,,,,,,,{D1} 21:30:00 -0400,1,Lamp,30.00,LAMP,,,
#1002,bob@example.com,paid,USD,10.00,0.00,0.00,10.00,0.00,{D1} 22:00:00 -0400,1,Mug,10.00,MUG,{D2} 08:00:00 -0400,0.00,5552
#1003,eva@example.com,paid,EUR,119.00,11.90,20.90,130.90,0.00,{D1} 22:00:00 -0400,1,Hat,119.00,HAT,,0.00,5553
"""


def with_history(pipeline, text=OLD, **settings):
    (pipeline.folder / "old.csv").write_text(text)
    pipeline.set(start_date=D1, source__history={"path": "old.csv", "before": D4} | settings)


def test_the_api_takes_over_and_its_later_changes_win(pipeline):
    with_history(pipeline)
    pipeline.shop.put(
        [order("new", D4), order("b", D1, f"{D4}T09:00:00Z", ("20.20",), refunded="2")]
    )
    pipeline.backfill(D1, D3)
    assert not pipeline.server.listings
    assert pipeline.states() == dict.fromkeys((D1, D2, D3), "published")

    pipeline.run(D4)
    truth = {(D1, "EUR"): (2, Decimal("30.30"), 2), (D3, "EUR"): (0, 0, 0), (D4, "EUR"): (1, 10, 0)}
    assert pipeline.report() == truth
    pipeline.run(D1)
    assert pipeline.report() == truth
    pipeline("reconcile", "--from", D1, "--to", D4, "--deep")

    with_history(
        pipeline, OLD.replace("10.10", "11.10").replace(f"b,{D1} 11:00,paid,EUR,20.20\n", "")
    )
    assert "order a" in pipeline("reconcile", "--from", D1, "--to", D1, "--deep", expect=1).out
    pipeline.run(D1)
    truth[D1, "EUR"] = (2, Decimal("31.30"), 2)
    assert pipeline.report() == truth

    (pipeline.folder / "old.csv").unlink()
    pipeline.lose_warehouse()
    pipeline("restore")
    assert pipeline.report() == truth


def test_a_day_beyond_the_files_is_not_published_as_empty(pipeline):
    with_history(pipeline, before=D5)
    assert f"cannot say that {D4} had no orders" in pipeline.run(D4, expect=1).err
    assert pipeline.states() == {D4: "failed"}


def test_files_go_through_the_gate(pipeline):
    with_history(pipeline, OLD.replace("total", "total,refunded").replace("10.10", "10.10,30"))
    pipeline.run(D1, expect=1)
    assert pipeline.states() == {D1: "blocked"}


def test_shopifys_own_export(pipeline):
    with_history(pipeline, EXPORT, format="shopify_export")
    pipeline.set(
        timezone="America/New_York",
        source__url=None,
        source__client_id=None,
        source__client_secret=None,
    )
    pipeline.run(D1)
    assert pipeline.report()[D1, "USD"] == (1, Decimal("52.60"), 10)
    assert pipeline.daily("gross_sales", "discounts", "other") == {
        (D1, "USD"): (50, 5, 0),
        (D1, "EUR"): (100, 0, 0),  # its prices include 19%
    }
    assert pipeline.ids() == ["5551", "5552", "5553"]


@every_engine
def test_a_table_that_airflow_loaded(pipeline):
    pipeline.execute(
        f"""create schema other; create table other.orders as
        select 41 as id, timestamp '{D1} 23:30' as created_at, cast(19.99 as decimal(10, 2)) as total"""
    )
    fields = {"order_id": "id", "order_date": "created_at"}
    fields |= {"status": {"default": "paid"}, "currency": {"default": "EUR"}}
    history = {"table": "other.orders", "before": D3, "timezone": "UTC", "fields": fields}
    pipeline.set(timezone="Europe/Berlin", source__history=history)
    pipeline.run(D2)
    assert pipeline.report() == {(D2, "EUR"): (1, Decimal("19.99"), 0)}
