"""A warehouse belongs to one source and one lake, and a lake to one source."""

import shutil

import pytest

from orders_pipeline.errors import Cause
from tests.support.orders import D1, D2, order, orders
from tests.support.steps import refused

pytestmark = pytest.mark.usefixtures("published")
REBIND = ("rebind", "--reason", "it has moved")


def test_another_shop_is_refused_before_anything_is_fetched(pipeline, steps, other_server):
    pipeline.use_server(other_server)
    steps.run(fails={D1: Cause.OWNER})
    with refused(Cause.OWNER):
        steps.compare(D1)
    assert not other_server.statuses


def test_a_rebind_refuses_a_shop_with_other_orders(pipeline, steps, other_server):
    other_server.shop.put(order(f"A{n}", amounts=("77.00",)) for n in range(3))
    pipeline.use_server(other_server)
    assert pipeline(*REBIND, expect=1).cause == Cause.OWNER
    steps.run(fails={D1: Cause.OWNER})


def test_a_rebind_follows_the_same_shop_to_a_new_address(pipeline, steps, other_server):
    other_server.shop.put([*orders(3), order("B", D2)])
    pipeline.use_server(other_server)
    pipeline(*REBIND)
    steps.load(D2)
    assert pipeline.ids() == ["A0", "A1", "A2", "B"]


def test_a_second_home_of_another_shop_cannot_share_the_lake(pipeline, steps, other_server):
    pipeline.set(home="second", lake__url=pipeline.home / "lake", source__url=other_server.url)
    steps.run(fails={D1: Cause.OWNER})


def test_a_second_home_of_the_same_shop_writes_nothing_to_the_lake(pipeline, steps):
    before = pipeline.lake.keys("")
    pipeline.set(home="second", lake__url=pipeline.home / "lake")
    steps.run(fails={D1: Cause.DAMAGE})
    assert pipeline.lake.keys("") == before


def test_a_second_home_cannot_share_the_warehouse(pipeline, steps):
    (second := pipeline.folder / "second").mkdir()
    shutil.copy(pipeline.home / "warehouse.duckdb", second)
    pipeline.set(home=second)
    steps.run(fails={D1: Cause.OWNER})


def test_a_lake_that_has_moved_is_refused_until_a_rebind(pipeline, steps):
    pipeline.set(lake__url=shutil.move(pipeline.home / "lake", pipeline.folder / "moved"))
    steps.load(D2, fails={D2: Cause.OWNER})
    pipeline(*REBIND)
    steps.load(D2)


def test_a_lost_lake_gets_its_exports_back_by_a_rebind_and_a_restore(pipeline, steps):
    shutil.rmtree(pipeline.home / "lake")
    steps.load(D2, fails={D2: Cause.OWNER})
    pipeline(*REBIND)
    steps.restore()
    assert len(pipeline.exported(D1)) == 3


def test_a_warehouse_refuses_another_zone(pipeline, steps):
    pipeline.set(timezone="Asia/Tokyo")
    assert "timezone" in str(steps.run(start="stage", fails={D1: Cause.SETTINGS}).problem)
