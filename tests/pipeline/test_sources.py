"""The generic source, and comparing a source with the warehouse."""

import base64
import json
import time
from datetime import datetime
from decimal import Decimal
from zoneinfo import ZoneInfo

import pytest

from orders_pipeline.demo.server import Reply
from tests.driver import D1, D2, D3, ROOT, day_plus, order, orders
from tests.servers.shops import RestShop
from tests.unit.test_extract import fetch

REST = """
source:
  kind: rest
  path: /orders
  params: {state: any}
  auth: {type: header, header: X-Key}
  paging: {type: offset, size_param: size, size: 50}
  window:
    {updated_since: changed_min, updated_before: changed_max, created_since: made_min,
     created_before: made_max, format: "%Y-%m-%d %H:%M:%S", before_inclusive: true}
  records: result.orders
  total: meta.total
  timezone: Europe/Berlin
  fields:
    order_id: ref
    status: state
    currency: money.cur
    order_date: made
    updated_at: changed
    tax: {path: money.vat, minor_units: true}
    total: {path: money.total, minor_units: true}
    refunded: {path: "refunds[].cents", minor_units: true}
    customer_id: buyer.id
  lines:
    path: items
    fields: {sku: code, quantity: qty, unit_price: {path: cents, minor_units: true}}
  statuses: {OPEN: paid, CLOSED: delivered, VOID: cancelled}
  extra_fields: {channel: {path: via.name, default: web}}
"""


@pytest.fixture
def rest(pipeline):
    with RestShop() as shop:
        (pipeline.folder / "orders.yaml").write_text(REST)
        pipeline.set(source__url=f"{shop.url}/")
        yield shop


def test_a_rest_shop_lands_with_settings_alone(pipeline, rest):
    rest.add(
        1,
        D1,
        via={"name": "app"},
        buyer={"id": 7},
        refunds=[{"cents": 400}, {"cents": 600}],
        payments=[{}, {}],
    )
    rest.orders[0]["items"] = [
        {"code": "A", "qty": 1, "cents": 400},
        {"code": "B", "qty": 1.5, "cents": 400},
    ]
    rest.add(2, D1, "CLOSED", money={"cur": "jpy", "total": 1200, "vat": 100})
    rest.add(3, D1, "VOID")
    rest.add(4, D2, time="02:00:00")  # midnight UTC, which the inclusive window brings too
    pipeline.run(D1)
    assert sorted(
        pipeline.rows(
            "select order_id, status, currency, subtotal, other, total, refunded, customer_id, channel from marts.fct_orders"
        )
    ) == [
        ("1", "paid", "EUR", 10, 0, Decimal("11.90"), 10, "7", "app"),
        ("2", "delivered", "JPY", 1000, 100, 1200, 0, None, "web"),
        ("3", "cancelled", "EUR", 10, 0, Decimal("11.90"), 0, None, "web"),
    ]
    assert pipeline.value("select min(order_date) from marts.fct_orders") == datetime(
        2026, 7, 5, 10
    )
    assert "agree" in pipeline("reconcile", "--from", D1, "--to", D1).out


PAGING = {
    "cursor": {"type": "cursor", "next": "meta.cursor"},
    "next_url": {"type": "next_url", "next": "meta.next"},
    "link": {"type": "link"},
    "offset": {"type": "offset"},
    "page": {"type": "page"},
}


@pytest.mark.parametrize("counted", [True, False])
@pytest.mark.parametrize("style", PAGING)
@pytest.mark.parametrize("count", [0, 1, 5, 23])
def test_every_paging_style_reads_to_the_end(pipeline, rest, style, counted, count):
    for number in range(count):
        rest.add(number, D1)
    pipeline.set(source__paging=PAGING[style])
    if not counted:
        (pipeline.folder / "orders.yaml").write_text(REST.replace("  total: meta.total\n", ""))
    assert fetch(pipeline).distinct == count


@pytest.mark.parametrize("leaving", [1, 3])
@pytest.mark.parametrize("style", ["offset", "page"])
def test_no_order_is_skipped_when_the_list_shifts(pipeline, rest, style, leaving):
    for number in range(17):
        rest.add(number, D1)

    def orders_on_page_one_leave(request):
        if len(rest.orders) == 17 and (
            request.query.get("offset", "0") != "0" or request.query.get("page") == "2"
        ):
            del rest.orders[:leaving]

    rest.before = orders_on_page_one_leave
    pipeline.set(source__paging=PAGING[style])
    assert fetch(pipeline).distinct == 17


@pytest.mark.parametrize(
    ("auth", "header", "value"),
    [
        ("header", "X-Key", "demo-secret"),
        ("bearer", "Authorization", "Bearer demo-secret"),
        ("basic", "Authorization", "Basic " + base64.b64encode(b"demo:demo-secret").decode()),
    ],
)
def test_each_kind_of_key_is_sent(pipeline, rest, auth, header, value):
    if auth != "header":
        (pipeline.folder / "orders.yaml").write_text(REST.replace("header, header: X-Key", auth))
    fetch(pipeline)
    assert rest.requests[0].headers[header] == value


@pytest.mark.parametrize("by", ["link", "redirect"])
def test_credentials_never_follow_to_another_host(pipeline, rest, by):
    with RestShop() as other:
        headers = (
            ("Link", f'<{other.url}/orders>; rel="next"'),
            ("Location", f"{other.url}/orders"),
        )
        rest.before = lambda request: Reply(
            200 if by == "link" else 307, {"result": {"orders": []}, "meta": {"total": 0}}, headers
        )
        pipeline.set(source__paging=PAGING["link"])
        assert "another host" in str(fetch(pipeline)) and not other.requests


def test_a_window_that_is_ignored_or_read_in_local_time_is_noticed(pipeline, rest):
    rest.add(1, D1, time="01:00:00")
    rest.window_zone = ZoneInfo("Europe/Berlin")
    assert "another zone" in str(fetch(pipeline))
    pipeline.set(source__window__timezone="Europe/Berlin")
    assert fetch(pipeline).distinct == 0
    rest.add(2, "2026-01-01")
    rest.orders.pop(0)
    pipeline.set(source__window={"updated_since": "wrong", "created_since": "wrong_too"})
    assert "ignore the window" in str(fetch(pipeline))


def test_preview_names_what_is_missing_or_wrong_and_writes_nothing(pipeline, rest):
    rest.add(1, D1, "SENT")
    rest.add(2, D1, money={"cur": "eur", "total": "n/a", "vat": 1})
    pipeline.set(source__fields__shipping="postage")
    shown = pipeline("preview", "--date", D1, expect=1).out
    for part in (
        "11.90",
        "no record has `postage`",
        "order 2: total is not a number",
        "status `sent`",
        "no catalogue",
    ):
        assert part in shown
    assert len(rest.requests) == 1 and not pipeline.home.exists()
    rest.orders.pop()
    assert "`postage` is absent from every record" in pipeline.run(expect=1).err


def test_reconcile_finds_and_repairs_what_never_moved_updated_at(pipeline):
    pipeline.shop.put([*orders(20), *orders(3, D2, "B"), order("C", D3, f"{D3}T12:00:00Z")])
    pipeline.backfill(D1, D3)
    span = ("--from", D1, "--to", D3)
    requests = len(pipeline.server.listings)
    pipeline("reconcile", *span)
    assert len(pipeline.server.listings) == requests + 3

    pipeline.shop.delete("A3")
    edited = order("B1", f"{D2}T01:01:00Z")
    edited["lines"][0]["quantity"] = 2
    pipeline.shop.put([edited, order("C", D3, amounts=("7.00",))])  # its updated_at goes back
    assert "order A3: no longer in the source" in pipeline("reconcile", *span, expect=1).out
    shown = pipeline("reconcile", *span, "--deep", expect=1).out
    assert (
        "order B1: quantity is 2.0000 in the source, 1.0000 here" in shown and "order C:" in shown
    )

    assert pipeline("reconcile", *span, "--deep", "--repair", "--json").json["repaired"] == [
        D1,
        D2,
        D3,
    ]
    assert pipeline.exported(D3, "total") == [(7,)] and "A3" not in pipeline.ids()
    pipeline.lake.delete(
        [key for key in pipeline.lake.keys(f"raw/day={D3}") if key.endswith("manifest.json")][1:]
    )
    pipeline.run(D3, "--from-step", "stage")  # the overruled version comes by again
    assert pipeline.exported(D3, "total") == [(7,)]


@pytest.mark.parametrize("kind", ["orders_api", "rest", "woocommerce", "shopify"])
def test_init_writes_settings_that_load(pipeline, kind):
    pipeline("init", "--source", kind, "--timezone", "Europe/Berlin")
    assert pipeline.settings.source.kind == kind
    assert "exists already" in pipeline("init", "--source", kind, expect=2).err


def test_the_documented_example_loads(pipeline):
    pipeline.set(config=ROOT / "docs/examples/datasette.yaml")
    assert pipeline.settings.source.paging.type == "next_url"


def test_a_wrong_lines_path_blocks_the_first_day(pipeline, rest):
    rest.add(1, D1)
    pipeline.set(source__lines__path="line_items", source__extra_fields__reason="state")
    assert "`line_items` is absent" in pipeline.run(expect=1).err


def test_with_no_count_paging_that_finds_no_next_page_loses_nothing(pipeline, rest):
    (pipeline.folder / "orders.yaml").write_text(REST.replace("  total: meta.total\n", ""))
    pipeline.set(source__paging={"type": "cursor", "next": "meta.misspelt", "size": 5})
    for number in range(12):
        rest.add(number, D1, time=f"{number + 3:02}:10:00")
    pipeline.run()
    assert len(pipeline.ids()) == 12
    for number in range(20, 26):
        rest.add(number, D1)
    assert "check source.paging" in str(fetch(pipeline))


def test_a_search_by_post_gets_its_parameters_in_the_body(pipeline, rest):
    rest.before = lambda request: Reply(200, {})
    pipeline.set(
        source__method="POST",
        source__body={"query": {"sort": "UPDATED_AT"}},
        source__window__updated_since="query.updated.start",
    )
    assert fetch(pipeline).records == 0
    body = json.loads(rest.requests[2].body)  # a bare reply is asked for twice
    assert (
        body["query"] == {"sort": "UPDATED_AT", "updated": {"start": f"{D1} 00:00:00"}}
        and body["size"] == 50
    )


def test_a_comparison_that_fails_leaves_no_replies_behind(pipeline, server):
    def refuse_the_first_day(request):
        is_first = request.query.get("created_since", "").startswith(D1)
        time.sleep(0.1 if is_first else 0.5)
        return Reply(400, {}) if is_first else None

    server.shop.put([order(n, day_plus(D1, n)) for n in range(4)])
    pipeline.backfill(D1, last := day_plus(D1, 3))
    server.before = refuse_the_first_day
    assert "HTTP 400" in pipeline("reconcile", "--deep", "--from", D1, "--to", last, expect=1).text
    assert not list((pipeline.home / "tmp").iterdir())


def test_reconcile_wants_a_mended_record_and_allows_for_one_that_a_model_voids(pipeline):
    model = pipeline.own_dbt_project() / "models/staging/stg_orders.sql"
    model.write_text(
        model.read_text().replace(
            "*", "* replace (if(order_id = 'A0', 'deleted', status) as status)"
        )
    )
    pipeline.shop.put([*orders(3), order("bad", total="?")])
    pipeline.run()
    assert (
        "incomplete, 1 quarantined" in pipeline("reconcile", "--from", D1, "--to", D1, expect=1).out
    )
    pipeline.shop.put([order("bad")])
    assert "order bad: missing" in pipeline("reconcile", "--from", D1, "--to", D1, expect=1).out


def test_a_total_that_its_parts_do_not_explain_warns_with_the_amount(pipeline, rest):
    rest.add(1, D1, money={"cur": "eur", "total": 1440, "vat": 190})
    assert "1 order(s) miss their total by EUR 2.50" in pipeline.run().err
    assert pipeline.rows("select total, other from marts.fct_orders") == [(Decimal("14.4"), 2.5)]


def test_older_days_are_compared_in_turn_unless_they_are_out_of_reach(pipeline):
    dates = [day_plus(pipeline.due, -back) for back in (22, 21, 20)]
    pipeline.shop.put(order(day, day) for day in dates)
    pipeline.backfill(dates[0], dates[-1])
    pipeline.set(reconcile__rotation_requests=1, source__reach_days=23)
    pipeline.server.listings.clear()
    for _ in range(3):
        assert pipeline.launch("reconcile_contents").success
    asked = [query["created_since"][:10] for query in pipeline.server.listings]
    assert asked == [dates[1], dates[2], dates[1]]


def test_drift_is_seen_beside_a_guest_and_inside_refunds(pipeline, rest):
    pipeline.set(source__refunds={"path": "refunds", "fields": {"amount": "sum", "tax": "vat"}})
    refund = {"cents": 500, "sum": 5}
    rest.add(1, D1, buyer={"id": 7}, refunds=[refund | {"vat": 3}])
    assert "warning from refunds_are_plausible" in pipeline.run(D1).err  # it charged 1.90
    rest.add(2, D2, buyer={"uuid": 7}, refunds=[refund])
    rest.add(3, D2)
    told = pipeline.run(D2, expect=1).err
    assert "`buyer.id` is absent" in told and "`refunds[].vat` is absent" in told
