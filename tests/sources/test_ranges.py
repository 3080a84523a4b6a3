"""Test that one listing of many days gives the same batches as a listing for each day."""

import json
import random
import time
from datetime import date

import pytest

from orders_pipeline.core.errors import Cause
from orders_pipeline.demo.server import LoopbackServer, Reply
from orders_pipeline.steps.extract import fetch_days, listing
from orders_pipeline.steps.services import open_services
from orders_pipeline.steps.stage import stage_batches, staged_tables, stager
from orders_pipeline.steps.stage.casting import TypeCaster
from orders_pipeline.storage.lake import batches
from orders_pipeline.storage.lake.scratch import clear_abandoned, scratch_folder
from orders_pipeline.storage.warehouse.duckdb import scratch_engine
from tests.servers.shopify import Shopify, returned, sale
from tests.servers.woocommerce import WooCommerce
from tests.support.marks import slow
from tests.support.orders import D1, day_plus, days_from, order, orders
from tests.support.sources import ids, stage_days


def fetch(pipeline, count, together=True):
    return stage_days(pipeline, days_from(D1, count), together)


def test_90_days_of_20_orders_take_seven_requests(pipeline, server):
    for n in range(90):
        server.shop.put(orders(20, day_plus(D1, n), f"{n}-"))
    found = fetch(pipeline, 90)
    assert [len(rows["orders"]) for rows in found.values()] == [20] * 90
    assert server.statuses.total() - 1 == 7  # beside the token


@pytest.mark.parametrize("zone", ["UTC", "Pacific/Auckland"])
def test_each_day_gets_what_was_placed_or_changed_on_it(pipeline, server, zone):
    rng, hours = random.Random(zone), ("00:00:00", "11:59:59.999999", "12:00:00", "23:59:59")
    for n in range(150):
        placed = rng.randrange(-3, 8)
        times = sorted(
            f"{day_plus(D1, day)}T{rng.choice(hours)}Z"
            for day in (placed, placed + rng.choice((0, 0, 1, 4)))
        )
        server.shop.put([order(n, *times, total="ten" if n % 50 == 0 else "10.00")])
    pipeline.set(timezone=zone, source__paging__size=20)
    together, requests = fetch(pipeline, 6), len(server.listings)
    assert together == fetch(pipeline, 6, together=False) and requests < 12


def test_a_record_that_cannot_be_placed_halves_the_range(pipeline, server):
    server.shop.put([order(n, day_plus(D1, n)) for n in range(16)])
    server.shop.put_as(order("odd", day_plus(D1, 5)), b'{"order_id": "odd", "order_date": "soon"}')
    found = fetch(pipeline, 16)
    assert len(server.listings) < 3 * 16
    assert [len(found[day]["quarantine"]) for day in sorted(found)] == [n == 5 for n in range(16)]
    assert all(ids(found[day_plus(D1, n)]) == [str(n)] for n in range(16))


def test_a_listing_that_stays_short_fails_only_its_own_day(pipeline, server):
    server.shop.put([order(n, day_plus(D1, n)) for n in range(8)])

    def count_one_more(request):
        body = server.real_answer(request).body
        return (
            Reply(200, body.replace(b'"total_count":', b'"total_count":1'))
            if b'"3"' in body
            else None
        )

    server.before = count_one_more
    found = fetch(pipeline, 8)
    assert [day for day, rows in found.items() if type(rows) is not dict] == [day_plus(D1, 3)]


def test_a_shop_that_is_too_large_is_listed_by_day_and_an_outage_is_met_once(pipeline, server):
    server.shop.put([*orders(40, D1), *orders(40, day_plus(D1, 1), "B")])
    pipeline.set(source__paging__size=10)
    assert [len(rows["orders"]) for rows in fetch(pipeline, 2).values()] == [40, 40]
    assert len(server.listings) == 2 + 2 * 6

    pipeline.set(source__client_secret="wrong")
    assert {problem.cause for problem in fetch(pipeline, 30).values()} == {Cause.AUTH}
    assert server.statuses[401] == 1


def test_staging_again_numbers_the_records_as_the_head_start_did(pipeline, server):
    # A restore relies on these numbers to leave out the records that were set aside.
    server.shop.put(orders(600))
    pipeline.set(source__paging__size=10)
    services = open_services(pipeline.settings)
    with services.connect() as source:
        fetch_days(services, [date.fromisoformat(D1)], source).raise_any()
    (batch_id,) = services.batch_ids.values()

    def numbered(batch):
        with scratch_engine(services.settings) as (db, _):
            staged_tables(services.settings, db, services.lake, batch)
            return db.tuples("select _record, order_id from orders order by 1")

    ahead = numbered(batches.read_staged(services.lake, batch_id))
    assert ahead == numbered(stage_batches(services, [batch_id])[batch_id]) and len(ahead) == 600


def test_woocommerce_keeps_each_orders_refunds_and_parent(pipeline):
    with WooCommerce() as shop:
        pipeline.use_server(shop)
        for number in range(1, 9):
            shop.add(
                number, f"{day_plus(D1, number // 2)}T{'00:00:00' if number % 2 else '23:59:59'}"
            )
        shop.add(20, f"{day_plus(D1, 2)}T00:10:00", parent_id=2)
        shop.add(21, f"{D1}T12:00:00", status="trash")
        shop.refund(1, f"{day_plus(D1, 3)}T09:00:00", "3.000", lines=[(10, 1, "3.000")])
        together, requests = fetch(pipeline, 5), shop.statuses.total()
        assert together == fetch(pipeline, 5, together=False) and requests <= 10
    assert together[day_plus(D1, 3)]["adjustment_lines"]


@slow
@pytest.mark.parametrize("exports", ["COMPLETED", "FAILED", "refused", "forbidden"])
def test_shopify_exports_a_large_range_in_bulk_or_else_pages_it(pipeline, exports):
    with Shopify() as shop:
        pipeline.use_server(shop)
        for number in range(1, 301):
            many = [sale(f"Line\u2028{n}", 1) for n in range(9 if number == 7 else 1)]
            shop.add(number, f"{day_plus(D1, number % 3)}T12:00:00Z", *many)
        shop.change(3, f"{day_plus(D1, 2)}T13:00:00Z", "REFUND", returned("Line\u20280", 1))
        shop.exports_end, shop.denied = exports.replace("forbidden", "COMPLETED"), {"customer"}
        shop.export_status = 403 if exports == "forbidden" else 200
        together, requests = fetch(pipeline, 3), shop.statuses.total()
        assert together == fetch(pipeline, 3, together=False)
    assert [len(rows["orders"]) for rows in together.values()] == [100, 100, 101]
    assert (requests < 15) == (exports == "COMPLETED")


class CappedApi(LoopbackServer):
    """This API serves and counts at most 100 results of a query, as a search index does."""

    def __init__(self, newest_first):
        super().__init__()
        made = [{"id": n, "at": f"{day_plus(D1, n // 20)}T10:00:00Z"} for n in range(160)]
        self.orders = made[::-1] if newest_first else made

    def answer(self, request):
        query = request.query
        found = [each for each in self.orders if query["from"] <= each["at"] < query["to"]][:100]
        page = found[int(query.get("offset", 0)) :][:50]
        return Reply(200, {"count": len(found), "edges": [{"node": each} for each in page]})


@pytest.mark.parametrize(("newest_first", "total"), [(False, None), (True, "count")])
def test_an_api_that_caps_its_listings_loses_nothing(pipeline, newest_first, total):
    fields = {"order_id": "id", "order_date": "at", "total": {"default": "10"}}
    fields |= {"status": {"default": "paid"}, "currency": {"default": "EUR"}}
    source = {"kind": "rest", "path": "/", "auth": {"type": "none"}, "fields": fields}
    source |= {"records": "edges[].node", "total": total, "paging": {"type": "offset"}}
    source["window"] = {"created_since": "from", "created_before": "to"}
    (pipeline.folder / "orders.yaml").write_text(json.dumps({"source": source}))
    with CappedApi(newest_first) as api:
        pipeline.set(source__url=api.url)
        found = fetch(pipeline, 10)
    assert [len(found[day]["orders"]) for day in sorted(found)] == [20] * 8 + [0, 0]


def test_the_latest_possible_time_quarantines_only_its_record(pipeline, server):
    server.shop.put([order(n, day_plus(D1, n)) for n in range(3)])
    odd = order("odd", D1, "9999-12-31T23:59:59.9999999Z")
    server.shop.put_as(order("odd", D1), json.dumps(odd).encode())
    found = fetch(pipeline, 3)
    assert ids(found[D1]) == ["0"] and len(found[D1]["quarantine"]) == 1


def test_a_crash_during_the_head_start_stages_nothing(pipeline, server, monkeypatch):
    def crash_once(*_):
        monkeypatch.setattr(TypeCaster, "orders", real)
        raise MemoryError

    server.shop.put([order(n, day_plus(D1, n)) for n in range(6)])
    real = TypeCaster.orders
    monkeypatch.setattr(TypeCaster, "orders", crash_once)
    monkeypatch.setattr(stager, "CHUNK_BYTES", 1)
    with pytest.raises(MemoryError):
        fetch(pipeline, 6)
    assert not [key for key in pipeline.lake.keys("staged") if key.endswith("manifest.json")]


def test_a_range_that_fails_leaves_no_pages_behind(pipeline, server):
    def refuse_one_slice(request):
        since, before = (request.query.get(f"updated_{edge}", "") for edge in ("since", "before"))
        if since.startswith(D1) and before.startswith(day_plus(D1, 4)):
            time.sleep(0.05)
            return Reply(400, {})
        if since.startswith(day_plus(D1, 4)) and "cursor" not in request.query:
            time.sleep(0.3)
        return None

    server.shop.put([each for n in range(8) for each in orders(15, day_plus(D1, n), f"{n}-")])
    pipeline.set(source__paging__size=10)
    server.before = refuse_one_slice
    assert [len(rows["orders"]) for rows in fetch(pipeline, 8).values()] == [15] * 8
    assert server.statuses[400] and not list((pipeline.home / "tmp").iterdir())


def test_a_range_of_too_many_orders_is_halved(pipeline, server, monkeypatch):
    server.shop.put([each for n in range(8) for each in orders(5, day_plus(D1, n), f"{n}-")])
    monkeypatch.setattr(listing, "MOST_IN_A_RANGE", 25)
    assert [len(rows["orders"]) for rows in fetch(pipeline, 8).values()] == [5] * 8
    assert len(server.listings) == 2 + 2 * (3 + 2)


def test_a_record_is_stored_as_it_was_sent(pipeline, server):
    sent = json.dumps(order("odd", D1), indent=1).encode().replace(b'"paid"', b'"p\\u0061id"')
    server.shop.put_as(order("odd", D1), sent)
    assert ids(fetch(pipeline, 2)[D1]) == ["odd"]
    raw = batches.read_raw(pipeline.lake, batches.newest(pipeline.lake, date.fromisoformat(D1)))
    assert any(sent in body for p in raw.parts for body, _ in batches.read_pages(pipeline.lake, p))


def test_only_scratch_files_without_an_owner_are_cleared(pipeline):
    with scratch_folder(pipeline.settings) as ours:
        (dead := ours.with_name("dead")).mkdir()
        (ours / "page").touch(), (dead / "page").touch()
        clear_abandoned(pipeline.settings)
        assert (ours / "page").exists() and not dead.exists()


@pytest.mark.parametrize("status", [400, 504])
def test_an_api_that_fails_on_long_ranges_is_asked_for_shorter_ones(pipeline, server, status):
    def refuse_ranges(request):
        edges = [request.query.get(f"created_{edge}", D1)[:10] for edge in ("since", "before")]
        return Reply(status, {}) if edges[1] > day_plus(edges[0], 1) else None

    server.shop.put([order(n, day_plus(D1, n)) for n in range(4)])
    server.before = refuse_ranges
    assert [len(rows["orders"]) for rows in fetch(pipeline, 4).values()] == [1] * 4


def cap(server, most):
    """Have the server end every listing after so many orders, count and all."""

    def capped(request):
        whole = server.real_answer(request._replace(query=request.query | {"limit": "1000"}))
        data = json.loads(whole.body)["data"][:most]
        return Reply(200, {"data": data, "next_cursor": None, "total_count": len(data)})

    server.before = capped


def test_the_orders_api_loses_nothing_to_a_cap(pipeline, server):
    server.shop.put([each for n in range(30) for each in orders(5, day_plus(D1, n), f"{n}-")])
    cap(server, 100)
    assert [len(rows["orders"]) for rows in fetch(pipeline, 30).values()] == [5] * 30


def test_a_cap_that_cuts_off_orders_of_the_middle_days_loses_nothing(pipeline, server):
    last_changed = f"{day_plus(D1, 9)}T23:59:00Z"
    server.shop.put([each for n in range(10) for each in orders(5, day_plus(D1, n), f"{n}-")])
    server.shop.put(order(f"late{n}", day_plus(D1, 4), last_changed) for n in range(2))
    cap(server, 50)
    assert len({id_ for rows in fetch(pipeline, 10).values() for id_ in ids(rows)}) == 52


def test_a_single_day_above_the_cap_loses_nothing(pipeline, server):
    server.shop.put(orders(130))
    cap(server, 100)
    assert len(fetch(pipeline, 1)[D1]["orders"]) == 130


def test_a_cap_among_orders_of_one_time_fails_the_day(pipeline, server):
    server.shop.put([*(order(n, f"{D1}T00:00:00Z") for n in range(150)), order("later")])
    cap(server, 100)
    assert fetch(pipeline, 1)[D1].cause == Cause.SETUP
