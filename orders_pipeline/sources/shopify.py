"""Shopify's Admin GraphQL API."""

from collections.abc import Iterator
from contextlib import suppress
from datetime import UTC, datetime, timedelta
from decimal import Decimal
from functools import cached_property
from pathlib import Path
from typing import Any

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.schema import DELETED
from orders_pipeline.settings.source import SourceSettings
from orders_pipeline.sources import paging
from orders_pipeline.sources.base import Page, Source, Window
from orders_pipeline.sources.derive import ZERO, complete_lines
from orders_pipeline.sources.http import Reply, Throttled, Unavailable
from orders_pipeline.sources.mapping import Mapper
from orders_pipeline.sources.replies import decode, records_at

SCOPE_DAYS = 60
REREADS = 3


def query(name: str) -> str:
    """One operation of shopify.graphql, with the fragment if it uses it."""
    *operations, fragment = Path(__file__).with_suffix(".graphql").read_text().split("\n\n")
    operation = next(text for text in operations if text.startswith(f"query {name}"))
    return f"{operation}\n{fragment}" if "...Lines" in operation else operation


class ShopifyMapper(Mapper):
    def order(self, record: Any) -> Any:
        order = super().order(record)
        if type(record) is not dict:
            return order
        if record.get("test"):
            order["status"] = DELETED
        elif record.get("cancelledAt"):
            order["status"] = "cancelled"
        elif order.get("status", "") is None:
            order["status"] = "pending"
        if record.get("taxesIncluded"):
            with suppress(KeyError, TypeError, ArithmeticError):
                self._take_tax_out(order, record["lineItems"]["nodes"])
        return order

    def _take_tax_out(self, order: dict[str, Any], nodes: list[Any]) -> None:
        """Tax-inclusive prices would count the tax twice: in the subtotal and in `tax`."""
        taxes = [
            sum((Decimal(tax["priceSet"]["shopMoney"]["amount"]) for tax in node["taxLines"]), ZERO)
            for node in nodes
        ]
        complete_lines(order["lines"])
        for line, tax in zip(order["lines"], taxes, strict=True):
            line["amount"] -= tax
            if line["quantity"]:
                line["unit_price"] = round(line["amount"] / line["quantity"], 4)
        if 0 < (shipping_tax := (order["tax"] or ZERO) - sum(taxes)) < order["shipping"]:
            order["shipping"] -= shipping_tax


class Shopify(Source):
    def __init__(self, settings: SourceSettings) -> None:
        super().__init__(settings)
        self.mapper = ShopifyMapper(settings)

    def _pages(self, window: Window) -> Iterator[Page]:
        return paging.by_token(lambda after: self._fetch(self._search(window), after))

    def count(self, window: Window) -> int | None:
        _, data = self._ask("Count", search=f"{self._search(window)} test:false")
        return int(data["ordersCount"]["count"])

    def orders(self, body: bytes) -> list[Any]:
        """A stored page is a list of replies: the orders, then their further lines."""
        first, *rest = decode(body)
        orders = records_at(first, "data.orders.nodes")
        by_id = {order["id"]: order for order in orders}
        for more in (reply["data"]["order"] for reply in rest):
            by_id[more["id"]]["lineItems"]["nodes"] += more["lineItems"]["nodes"]
        return orders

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
            orders, info = data["orders"]["nodes"], data["orders"]["pageInfo"]
            more = [self._further_lines(order) for order in orders]
            if None not in more:
                bodies = [reply.body, *(body for bodies in more for body in bodies or [])]
                stored = b"[" + b",".join(bodies) + b"]"
                page = self._page(
                    stored, reply.fetched_at, orders, int(data["ordersCount"]["count"])
                )
                page.next = info["endCursor"] if info["hasNextPage"] else None
                return page
        raise Problem(Cause.SOURCE, "orders kept changing as their lines were read", transient=True)

    def _further_lines(self, order: Any) -> list[bytes] | None:
        """None if the order changed meanwhile: its lines would mix two versions."""
        bodies: list[bytes] = []
        info, cursors = order["lineItems"]["pageInfo"], set()
        while info["hasNextPage"]:
            if info["endCursor"] in cursors or len(bodies) >= self.settings.limits.pages:
                raise Problem(Cause.SOURCE, f"the lines of {order['id']} never end")
            cursors.add(info["endCursor"])
            reply, data = self._ask("MoreLines", id=order["id"], after=info["endCursor"])
            if not data["order"] or data["order"]["updatedAt"] != order["updatedAt"]:
                return None
            bodies.append(reply.body)
            info = data["order"]["lineItems"]["pageInfo"]
        return bodies

    def _ask(self, name: str, **variables: Any) -> tuple[Reply, Any]:
        path, text = f"/admin/api/{self.settings.api_version}/graphql.json", query(name)

        def build() -> Any:
            size = {"first": min(self.page_size, 250)} if name == "Orders" else {}
            return self.api.request(
                "POST", path, json={"query": text, "variables": variables | size}
            )

        return self.api.call(build, self._read, shrink=self.shrink_page)

    def _read(self, reply: Reply) -> tuple[Reply, Any]:
        document = decode(reply.body)
        wait = _seconds_until_affordable(document)
        errors = document.get("errors") or []
        codes = {(error.get("extensions") or {}).get("code") for error in errors}
        if "THROTTLED" in codes:
            raise Throttled(wait)
        if "MAX_COST_EXCEEDED" in codes and self.page_size > 1:
            self.page_size //= 2
            raise Throttled(0.01)
        if codes & {"INTERNAL_SERVER_ERROR", "TIMEOUT"}:
            raise Unavailable("Shopify reported an internal error")
        if errors:  # even beside data: a field that we may not read would arrive as null
            cause = Cause.AUTH if "ACCESS_DENIED" in codes else Cause.SOURCE
            raise Problem(cause, f"Shopify answered: {str(errors[0].get('message'))[:300]}")
        self.api.pacer.pause(wait)
        return reply, document["data"]


def _seconds_until_affordable(document: Any) -> float:
    try:
        cost = document["extensions"]["cost"]
        bucket = cost["throttleStatus"]
        short = float(cost["requestedQueryCost"]) - float(bucket["currentlyAvailable"])
        return max(0.0, short / float(bucket["restoreRate"]))
    except (KeyError, TypeError, ZeroDivisionError):
        return 0.0
