"""The extractor against a server that misbehaves."""

import json
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, date, datetime, timedelta
from email.utils import format_datetime

import httpx
import pytest

from orders_pipeline.demo.server import Reply
from orders_pipeline.errors import Cause
from orders_pipeline.lake import batches
from orders_pipeline.settings.model import Faults
from orders_pipeline.sources import connected_source
from orders_pipeline.steps.context import Context
from orders_pipeline.steps.extract import fetch_days
from tests.driver import D1, orders

DAY = date.fromisoformat(D1)


def fetch(pipeline, day=DAY):
    """The batch, or the problem."""
    context = Context(pipeline.settings)
    with connected_source(context.settings) as source:
        outcome = fetch_days(context, [day], source)
    return outcome.failed.get(day) or batches.read_raw(context.lake, context.batch_ids[day])


def test_the_lake_holds_the_replies_as_sent(pipeline, server):
    server.shop.put(orders(5))
    sent = []
    server.before = lambda request: sent.append(server.real_answer(request).body)
    parts = [part for part in fetch(pipeline).parts if part.entity == "orders"]
    assert [body for part in parts for body, _ in batches.read_pages(pipeline.lake, part)] == sent


def test_a_large_day_is_fetched_in_parallel_slices_through_faults(pipeline, server):
    server.shop.put(orders(3000))
    server.faults = Faults(flaky_share=0.15)
    pipeline.set(source__paging__size=50, source__attempts=12)
    batch = fetch(pipeline)
    assert batch.distinct == batch.source_count == 3000
    assert (
        len({query.get("updated_since") for query in server.listings}) > 6 and server.statuses[502]
    )


def test_a_revoked_or_expiring_token_is_renewed(pipeline, server):
    server.shop.put(orders(6))
    pipeline.set(source__paging__size=2)
    server.once(lambda request: "cursor" in request.query, server.tokens.clear)
    assert fetch(pipeline).distinct == 6 and server.statuses[401] == 1

    server.tokens.clear()
    server.token_seconds, server.faults = 0.05, Faults(latency_seconds=0.03)
    assert fetch(pipeline).distinct == 6 and len(server.tokens) > 1


def test_a_wrong_secret_is_not_retried_and_not_shown(pipeline, server):
    pipeline.set(
        source__client_secret="hunter2-hunter2",
        retries__max=3,
        source__auth__credentials_in="basic",
    )
    server._token = lambda request: Reply(
        401, {"error": f"bad: hunter2-hunter2 {request.headers['Authorization']}"}
    )
    told = pipeline.run(expect=1).text
    assert "F1" in told and server.statuses == {401: 1}
    stored = b"".join(path.read_bytes() for path in pipeline.home.rglob("*") if path.is_file())
    assert "hunter2" not in told and b"hunter2" not in stored and b"ZGVtbzpodW50" not in stored


def test_several_workers_share_the_rate_limit(pipeline, server):
    server.shop.put(orders(240))
    server.faults = Faults(requests_per_second=40, latency_seconds=0.02)
    pipeline.set(source__paging__size=10)
    with ThreadPoolExecutor() as pool:
        assert [batch.distinct for batch in pool.map(fetch, [pipeline] * 3)] == [240] * 3
    assert server.statuses[429] <= 0.1 * server.statuses[200]


@pytest.mark.parametrize("form", ["seconds", "date"])
def test_retry_after_is_obeyed(pipeline, server, form):
    resume = datetime.now(UTC).replace(microsecond=0) + timedelta(seconds=2)
    header = "1" if form == "seconds" else format_datetime(resume, usegmt=True)
    started = time.time()
    server.once(bool, lambda: Reply(429, {}, (("Retry-After", header),)))
    assert fetch(pipeline).records == 0
    assert time.time() >= (started + 1 if form == "seconds" else resume.timestamp())


def test_a_wait_of_hours_is_a_rate_limit_failure(pipeline, server):
    server.before = lambda request: Reply(429, {}, (("Retry-After", "7200"),))
    assert fetch(pipeline).cause == Cause.RATE_LIMIT


def test_pages_get_smaller_after_repeated_timeouts(pipeline, server):
    server.shop.put(orders(300))
    server.before = lambda request: time.sleep(1) if int(request.query["limit"]) > 250 else None
    pipeline.set(source__timeout_seconds=0.4, source__attempts=10)
    assert fetch(pipeline).distinct == 300


def test_short_and_empty_pages_do_not_end_a_listing(pipeline, server):
    server.shop.put(orders(4))
    first = Reply(200, {"data": [], "next_cursor": "WzAsICIiXQ==", "total_count": 4})
    server.once(lambda request: "created_since" not in request.query, lambda: first)
    assert fetch(pipeline).distinct == 4


def page(data=(), cursor=None, total=0):
    return Reply(200, {"data": list(data), "next_cursor": cursor, "total_count": total})


@pytest.mark.parametrize(
    ("reply", "cause"),
    [
        (lambda: page(cursor="again"), "cursor loops"),
        (lambda: page(cursor=str(time.perf_counter_ns())), "passed 50 pages"),
        (lambda: page(total=3), "counts 3 orders in a listing but served 0, 3 times"),
        (lambda: Reply(200, b" " * 1_100_000), "over 1 MB"),
        (lambda: Reply(200, b'{"data":' + b"[" * 100_000), "nested"),
        (lambda: Reply(200, b"<html>Maintenance</html>"), "is not JSON"),
        (lambda: Reply(200, {"error": "oops"}), "no list at data"),
        (lambda: Reply(302, b"", (("Location", "http://localhost:1/orders"),)), "another host"),
    ],
)
def test_a_source_past_the_limits_is_refused_with_the_cause(pipeline, server, reply, cause):
    server.before = lambda request: reply()
    pipeline.set(source__limits={"pages": 50, "reply_megabytes": 1})
    assert cause in str(fetch(pipeline))
    assert batches.newest(pipeline.lake, DAY) is None


def test_an_unfinished_day_is_refused(pipeline):
    today = datetime.now(UTC).date()
    assert "has not ended" in str(fetch(pipeline, today))
    assert "has not ended" in pipeline.run(today, expect=2).err


def test_the_demo_faults_can_be_switched_over_http(server):
    httpx.post(f"{server.url}/_faults", content=json.dumps({"down": True}))
    assert httpx.get(f"{server.url}/health").status_code == 503


@pytest.mark.parametrize("reply", [Reply(200, {}), Reply(204, b""), page(), page(total=1000)])
def test_one_empty_reply_does_not_end_a_listing(pipeline, server, reply):
    server.shop.put(orders(2500))
    server.once(lambda request: "cursor" in request.query, lambda: reply)
    assert fetch(pipeline).distinct == 2500


def test_slices_must_add_up_to_their_windows_count(pipeline, server):
    server.shop.put(orders(240))
    pipeline.set(source__paging__size=10)
    server.once(lambda request: request.query.get("updated_since", "")[11:13] > "00", page)
    assert fetch(pipeline).distinct == 240


def test_a_count_that_really_falls_is_believed(pipeline, server):
    server.shop.put(orders(6))
    pipeline.set(source__paging__size=2)
    server.once(lambda request: "cursor" in request.query, lambda: server.shop.delete("A5"))
    assert fetch(pipeline).distinct == 5
