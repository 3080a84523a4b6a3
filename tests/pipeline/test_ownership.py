"""A warehouse belongs to one source and one lake, and a lake to one source."""

import shutil

import pytest

from tests.driver import D1, D2, both_engines, order, orders
from tests.servers.orders import ScriptedServer


@pytest.fixture
def other():
    with ScriptedServer() as server:
        yield server


@both_engines
def test_another_shop_is_refused_before_anything_is_fetched(pipeline, other):
    pipeline.shop.put(orders(4))
    other.shop.put(order(f"A{n}", amounts=("77.00",)) for n in range(4))
    pipeline.run()
    pipeline.set(source__url=other.url)
    for args in (["run", "--date", D1], ["reconcile", "--from", D1, "--to", D1, "--repair"]):
        assert "belongs to orders_api at" in pipeline(*args, expect=1).err
    assert not other.statuses
    assert "another shop" in pipeline("rebind", "--reason", "moved", expect=1).err
    assert "orders rebind" in pipeline.run(expect=1).err

    other.shop.put(orders(4))  # now it is the same shop, at another address
    assert "4 of the 4 orders" in pipeline("rebind", "--reason", "a new domain").out
    pipeline.set(env="staging")
    pipeline.run()
    assert pipeline.report() == {(D1, "EUR"): (4, 40, 0)}


def test_two_homes_cannot_share_a_lake_or_a_warehouse(pipeline, server, other):
    server.shop.put(orders(2))
    other.shop.put(orders(3, prefix="staging"))
    pipeline.run()
    lake, files = pipeline.home / "lake", pipeline.lake.keys("raw")

    pipeline.set(home=pipeline.folder / "second", lake__url=lake, source__url=other.url)
    assert "this lake belongs to" in pipeline.run(expect=1).err
    pipeline.set(source__url=server.url)  # the same shop, but a warehouse of its own
    assert "the lake records 1 loads" in pipeline.run(expect=1).err
    assert pipeline.lake.keys("raw") == files

    pipeline.set(lake__url=None)
    shutil.copy(pipeline.home / "warehouse.duckdb", pipeline.folder / "second")
    assert "belongs to another lake" in pipeline.run(expect=1).err
    assert pipeline.ids() == ["A0", "A1"] and not other.statuses


def test_a_lake_that_has_moved_or_is_lost_is_followed_by_a_rebind(pipeline):
    pipeline.shop.put([*orders(2), order("B", D2)])
    pipeline.run()
    pipeline.set(lake__url=shutil.move(pipeline.home / "lake", pipeline.folder / "moved"))
    assert "belongs to the lake" in pipeline.run(D2, expect=1).err
    pipeline("rebind", "--reason", "a larger disk")
    pipeline.run(D2)

    shutil.rmtree(pipeline.folder / "moved")
    pipeline.run(D2, expect=1)
    pipeline("rebind", "--reason", "the disk died")
    pipeline("restore")
    assert len(pipeline.exported(D1)) == 2 and pipeline.ids() == ["A0", "A1", "B"]
