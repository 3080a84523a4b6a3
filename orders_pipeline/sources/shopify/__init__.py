"""Shopify's Admin GraphQL API."""

import re
from collections.abc import Iterator
from datetime import UTC, date, datetime, timedelta
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

from orders_pipeline.days import utc_now
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.sources import paging
from orders_pipeline.sources.base import Page, PageOf, Source, Window
from orders_pipeline.sources.http import AskAgain, Reply, Throttled, Unavailable
from orders_pipeline.sources.replies import decode, encode, records_at, value_at
from orders_pipeline.sources.shopify import bulk
from orders_pipeline.sources.shopify.sales import book

SCOPE_DAYS = 60
REREADS = 3
WORTH_AN_EXPORT = 250  # orders; fewer are paged before an operation would have started
ORDERS_PER_STORED_PAGE = 250
# The orders load without these. Each is on a line of its own in the queries.
DISPENSABLE = (
    *("displayName", "defaultEmailAddress", "billingAddress", "customer", "product", "variant"),
)


class Changed(Exception):
    """While it was being read, so its parts would mix two versions."""


def query(name: str, without: frozenset[str] = frozenset()) -> str:
    """One operation of queries.graphql, with the fragments that it uses."""
    parts = Path(__file__).with_name("queries.graphql").read_text().split("\n\n")
    used = [next(text for text in parts if re.match(rf"\w+ {name}\b", text))]
    for text in used:  # which grows, as fragments use fragments
        names = re.findall(r"\.\.\.(\w+)", text)
        used += [part for part in parts if part.split()[1] in names and part not in used]
    lines = "\n".join(used).splitlines()
    return "\n".join(line for line in lines if without.isdisjoint(line.split()))


class Shopify(Source):
    misreads_zones = False
    counts_drafts = False
    also_reads = (
        *("id", "test", "cancelledAt", "taxesIncluded", "lineItems", "agreements"),
        *(f"total{name}Set" for name in ("Discounts", "Tax", "ShippingPrice", "TipReceived")),
        *("totalPriceSet", "currentTotalPriceSet", "totalRefundedSet"),
    )
    _denied: frozenset[str] = frozenset()
    _refuses_exports = False

    def _pages(self, window: Window) -> Iterator[Page]:
        return paging.by_token(lambda after: self._fetch(self._search(window), after))

    def count(self, window: Window) -> int | None:
        _, data = self._ask("Count", search=f"{self._search(window)} test:false")
        return int(data["ordersCount"]["count"])

    def orders(self, body: bytes) -> list[Any]:
        """A stored page is a list of replies: the orders, then further lines and agreements."""
        first, *rest = decode(body)
        orders = records_at(first, "data.orders.nodes")
        by_id = {order["id"]: order for order in orders}
        agreements: dict[str, dict[str, Any]] = {}
        for more in (reply["data"]["order"] for reply in rest):
            if "lineItems" in more:
                by_id[more["id"]]["lineItems"]["nodes"] += more["lineItems"]["nodes"]
            for node in value_at("agreements.nodes", more) or ():
                known = agreements.setdefault(more["id"], {}).setdefault(node["id"], node)
                if known is not node:
                    known["sales"]["nodes"] += node["sales"]["nodes"]
        for order in orders:
            if order["id"] in agreements:
                order["agreements"]["nodes"] = list(agreements[order["id"]].values())
            book(order)
        return orders

    def stored_records(self, body: bytes) -> tuple[Any, list[dict[str, Any]]]:
        replies = decode(body)
        return replies, records_at(replies[0], "data.orders.nodes")

    @property
    def api_ends_on(self) -> date:
        year, month = map(int, self.settings.api_version.split("-"))
        return date(year + 1, month, 1)

    def taken_apart(self, body: bytes) -> tuple[list[Any], PageOf]:
        first, *rest = decode(body)
        orders = records_at(first, "data.orders.nodes")

        def page_of(positions: list[int]) -> bytes:
            some = [orders[n] for n in positions]
            ids = {order["id"] for order in some}
            return _stored(some, [each for each in rest if each["data"]["order"]["id"] in ids])

        return orders, page_of

    def in_bulk(self, window: Window, count: int) -> Iterator[Page] | None:
        if count < WORTH_AN_EXPORT or self._refuses_exports:
            return None
        wanted = query("InBulk", self._denied).replace("SEARCH", self._search(window))
        began_at = utc_now()
        try:
            with bulk.ONE_AT_A_TIME:
                url = bulk.run(self.api, lambda name, **given: self._ask(name, **given)[1], wanted)
        except (Problem, bulk.NoExport) as reason:
            if isinstance(reason, Problem) and reason.transient:
                raise
            self._page_from_now_on(reason)
            return None
        return self._exported(url, began_at, count)

    def _page_from_now_on(self, reason: Exception) -> None:
        self.say(f"Paging through Shopify's orders, as a bulk operation failed: {reason}.")
        self._refuses_exports = True

    def _exported(self, url: str | None, began_at: datetime, count: int) -> Iterator[Page]:
        orders = bulk.orders_in(bulk.download(self.api, url))
        yield self._page(_stored([], []), began_at, [], count)
        try:
            while some := list(islice(orders, ORDERS_PER_STORED_PAGE)):
                page = self._page(_stored(some, []), utc_now(), some, count)
                # One that was edited during the operation may have left the window.
                page.times = [pair for pair in page.times if not pair[0] or pair[0] < began_at]
                yield page
        except bulk.NoExport as reason:  # the listing is then short of its count, and starts over
            self._page_from_now_on(reason)

    def zone(self) -> str | None:
        return str(self._ask("Zone")[1]["shop"]["ianaTimezone"])

    def lost_checks(self) -> list[str]:
        denied = f"the app may not read {', '.join(sorted(self._denied))}, so orders load without"
        return super().lost_checks() + [denied] * bool(self._denied)

    def out_of_reach(self, start: datetime, now: datetime) -> Problem | None:
        if start < now - timedelta(days=SCOPE_DAYS) and "read_all_orders" not in self._scopes:
            return Problem(
                Cause.AUTH,
                f"Shopify hides orders older than {SCOPE_DAYS} days from this app, so the day "
                "would look empty; ask Shopify for the read_all_orders scope",
            )
        return super().out_of_reach(start, now)

    @cached_property
    def _scopes(self) -> set[str]:
        _, data = self._ask("Scopes")
        return {scope["handle"] for scope in data["currentAppInstallation"]["accessScopes"]}

    def _search(self, window: Window) -> str:
        return " ".join(
            f"{getattr(self.settings.window, bound)}'{moment.astimezone(UTC):%Y-%m-%dT%H:%M:%SZ}'"
            for bound, moment in vars(window).items()
            if isinstance(moment, datetime)
        )

    def _fetch(self, search: str, after: str | None) -> Page:
        for _ in range(REREADS):
            reply, data = self._ask("Orders", search=search, after=after)
            orders = data["orders"]["nodes"]
            try:
                more = [body for order in orders for body in self._the_rest_of(order)]
            except Changed:
                continue
            stored = b"[" + b",".join((reply.body, *more)) + b"]"
            page = self._page(stored, reply.fetched_at, orders, int(data["ordersCount"]["count"]))
            page.next = _next(data["orders"])
            return page
        raise Problem(Cause.SOURCE, "orders kept changing as their lines were read", transient=True)

    def _the_rest_of(self, order: Any) -> list[bytes]:
        """The lines, agreements and sales that did not fit on the order's page."""
        replies: dict[str, bytes] = {}

        def ask(name: str, **cursors: str | None) -> Any:
            key = repr((name, cursors))
            if key in replies or len(replies) >= self.settings.limits.pages:
                raise Problem(Cause.SOURCE, f"the lines of {order['id']} never end")
            reply, data = self._ask(name, id=order["id"], **cursors)
            if not data["order"] or data["order"]["updatedAt"] != order["updatedAt"]:
                raise Changed
            replies[key] = reply.body
            return data["order"]

        lines = order["lineItems"]
        while after := _next(lines):
            lines = ask("MoreLines", after=after)["lineItems"]

        agreements, sales_after = order.get("agreements"), None
        is_cut = agreements and any(map(_next, [agreements, *_sales_in(agreements)]))
        while is_cut:  # an agreement has no address of its own, so they are walked from the first
            agreements = ask("OneAgreement", after=after, salesAfter=sales_after)["agreements"]
            if not (sales_after := next(map(_next, _sales_in(agreements)), None)):
                is_cut = after = _next(agreements)
        return list(replies.values())

    def _ask(self, name: str, **variables: Any) -> tuple[Reply, Any]:
        path = f"/admin/api/{self.settings.api_version}/graphql.json"

        left_out = self._denied

        def build() -> Any:
            nonlocal left_out
            left_out = self._denied  # another thread may learn of more meanwhile
            size = {"first": min(self.page_size, 250)} if name == "Orders" else {}
            return self.api.request(
                "POST", path, json={"query": query(name, left_out), "variables": variables | size}
            )

        return self.api.call(
            build, lambda reply: self._read(reply, left_out), shrink=self.shrink_page
        )

    def _read(self, reply: Reply, left_out: frozenset[str]) -> tuple[Reply, Any]:
        asked = self.settings.api_version
        if (served := reply.headers.get("x-shopify-api-version", asked)) != asked:
            raise Problem(
                Cause.SETUP,
                f"Shopify no longer serves API version {asked}, and answers in {served}, whose "
                f"amounts may differ; upgrade orders-pipeline, or set source.api_version: {served} "
                "and compare a published day with `orders reconcile --deep`",
            )
        document = decode(reply.body)
        wait = _seconds_until_affordable(document)
        errors = document.get("errors") or []
        codes = {(error.get("extensions") or {}).get("code") for error in errors}
        if "THROTTLED" in codes:
            raise Throttled(wait, "THROTTLED")
        if "MAX_COST_EXCEEDED" in codes and self.page_size > 1:
            self.page_size //= 2
            raise AskAgain
        if codes & {"INTERNAL_SERVER_ERROR", "TIMEOUT"}:
            raise Unavailable("Shopify reported an internal error")
        denied = set(map(_denied_field, errors))
        if codes == {"ACCESS_DENIED"} and all(denied) and denied - left_out:
            self._denied |= denied
            raise AskAgain
        if errors:  # even beside data: a field that failed would arrive as null
            cause = Cause.AUTH if "ACCESS_DENIED" in codes else Cause.SETUP
            raise Problem(cause, f"Shopify answered: {str(errors[0].get('message'))[:300]}")
        self.api.pacer.pause(wait)
        return reply, document["data"]


def _stored(orders: list[Any], further_replies: list[Any]) -> bytes:
    return encode([{"data": {"orders": {"nodes": orders}}}, *further_replies])


def _next(connection: Any) -> str | None:
    info = connection.get("pageInfo") or {}
    return str(info["endCursor"]) if info.get("hasNextPage") else None


def _sales_in(agreements: Any) -> list[Any]:
    return [agreement["sales"] for agreement in agreements["nodes"]]


def _denied_field(error: Any) -> str:
    words = error.get("path") or re.findall(r"\w+", str(error.get("message")))
    named = {str(word).lower() for word in words}
    return next((name for name in DISPENSABLE if name.lower() in named), "")


def _seconds_until_affordable(document: Any) -> float:
    try:
        cost = document["extensions"]["cost"]
        bucket = cost["throttleStatus"]
        short = float(cost["requestedQueryCost"]) - float(bucket["currentlyAvailable"])
        return max(0.0, short / float(bucket["restoreRate"]))
    except (KeyError, TypeError, ZeroDivisionError):
        return 0.0
