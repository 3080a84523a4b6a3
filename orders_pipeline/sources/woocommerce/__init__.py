"""WooCommerce: a preset of `rest`, with the refunds and parent orders that a page refers to."""

import codecs
from collections.abc import Callable, Iterator
from datetime import UTC, datetime, timedelta
from functools import cached_property
from typing import Any, TypeVar

import httpx

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.sources.base import Page, PageOf, Window
from orders_pipeline.sources.http import Cached, NotFound, Reply, beginning
from orders_pipeline.sources.replies import decode, encode, records_at, skimmer, value_at
from orders_pipeline.sources.rest import RestSource
from orders_pipeline.sources.woocommerce import records, site

T = TypeVar("T")
API_ROOT, AT_A_TIME, HOUR = "/wp-json", 100, timedelta(hours=1)
# Without `reason`, which is free text about the customer.
OF_REFUNDS = "id,date_created_gmt,meta_data,line_items,tax_lines,shipping_lines,fee_lines"
REFERENCES = skimmer(frozenset(["[].id", "[].parent_id", "[].refunds[].id"]))


class WooCommerce(RestSource):
    also_reads = ("parent_id", "coupon_lines[].discount", "line_items[].total")
    _has_plain_permalinks = False

    def orders(self, body: bytes) -> list[Any]:
        return records.complete(*self._parts_of(body))

    def taken_apart(self, body: bytes) -> tuple[list[Any], PageOf]:
        orders, refunds, parents = self._parts_of(body)

        def page_of(positions: list[int]) -> bytes:
            some = [orders[n] for n in positions]
            refunded, related = _ids("[].refunds[].id", some), _ids("[].parent_id", some)
            own_refunds = [each for each in refunds if value_at("id", each) in refunded]
            own_parents = [
                each for each in (*orders, *parents) if related and value_at("id", each) in related
            ]
            return encode({"orders": some, "refunds": [own_refunds], "parents": [own_parents]})

        return orders, page_of

    def _parts_of(self, body: bytes) -> tuple[list[Any], list[Any], list[Any]]:
        """A stored page is the reply, or an object of that and the replies that it called for."""
        page = decode(body) if body else []
        if type(page) is not dict or "orders" not in page:
            return self._orders_in(page), [], []
        refunds, parents = (
            [record for reply in page[name] for record in reply] for name in ("refunds", "parents")
        )
        return page["orders"], refunds, parents

    def stored_records(self, body: bytes) -> tuple[Any, list[dict[str, Any]]]:
        page = decode(body)
        replies = (
            [page["orders"], *page["parents"]] if "orders" in page else [self._orders_in(page)]
        )
        return page, [record for reply in replies for record in reply if type(record) is dict]

    def zone(self) -> str | None:
        return self._site.zone if self._site else None

    def slack(self, edge: datetime) -> timedelta:
        return super().slack(edge) + 2 * HOUR * self._is_shifted(edge)

    def _edge(self, moment: datetime, bound: str) -> str:
        """WordPress reads even UTC on its own clock, and moves a time in the missing hour on."""
        is_too_late = bound.endswith("since") and self._is_shifted(moment)
        return super()._edge(moment - HOUR * is_too_late, bound)

    def _is_shifted(self, edge: datetime) -> bool:
        clock = edge.astimezone(UTC).replace(tzinfo=None)
        return any(map(site.is_skipped_somewhere, (clock, clock - self.resolution)))

    def _pages(self, window: Window) -> Iterator[Page]:
        return map(self._with_related, super()._pages(window))

    def by_id(self, order_id: str) -> Page | None:
        page = super().by_id(order_id)
        return page and self._with_related(page)

    def _with_related(self, page: Page) -> Page:
        orders = decode(page.body, REFERENCES) if page.ids else []
        refunds = self._refunds(
            {id_: value_at("id", order) for order in orders for id_ in _ids("refunds[].id", order)}
        )
        absent = _ids("[].parent_id", orders) - _ids("[].id", orders)
        parents = self._listed(self.settings.path, absent)
        parents += self._listed(self.settings.path, absent - _listed_ids(parents), status="trash")
        if refunds or parents:
            parts = (_bare(page.body), b",".join(refunds), b",".join(parents))
            page.body = b'{"orders":%s,"refunds":[%s],"parents":[%s]}' % parts
        return page

    def _refunds(self, orders_by_refund: dict[int, Any]) -> list[bytes]:
        """An order names its refunds but not their dates. Older shops list them only by order."""
        path = self.settings.path
        replies = self._listed(
            path.removesuffix("orders") + "refunds", set(orders_by_refund), _fields=OF_REFUNDS
        )
        found = _listed_ids(replies)
        for order_id in {order for id_, order in orders_by_refund.items() if id_ not in found}:
            own = {id_ for id_, order in orders_by_refund.items() if order == order_id}
            replies += self._listed(f"{path}/{order_id}/refunds", own, _fields=OF_REFUNDS)
        return replies

    def _listed(self, path: str, ids: set[int], **more: str) -> list[bytes]:
        def read(reply: Reply) -> bytes:
            records_at(decode(reply.body), "")
            return _bare(reply.body)

        def ask(some: list[int]) -> bytes:
            params = {"include": ",".join(map(str, some)), "per_page": AT_A_TIME, "dp": 4}
            return self._call(lambda: self._get(path, params | more), read)

        try:
            return [ask(sorted(ids)[n : n + AT_A_TIME]) for n in range(0, len(ids), AT_A_TIME)]
        except NotFound:
            return []

    def _get(self, path: str, params: dict[str, Any]) -> httpx.Request:
        if self._has_plain_permalinks:
            return super()._get("/", {"rest_route": path.removeprefix(API_ROOT), **params})
        return super()._get(path, params)

    def _call(self, build: Callable[[], httpx.Request], read: Callable[[Reply], T]) -> T:
        """Until the shop has answered once, a refusal may be a fault of set-up."""
        if self.api.answered:
            return super()._call(build, read)

        def read_unless_a_web_page(reply: Reply) -> T:
            if reply.body.lstrip().startswith(b"<") and self._site and not was_plain:
                raise NotFound(Cause.SETUP, f"the reply is not JSON: {beginning(reply.body)}")
            return read(reply)

        was_plain = self._has_plain_permalinks
        try:
            return super()._call(build, read_unless_a_web_page)
        except Problem as problem:
            if problem.cause not in (Cause.SETUP, Cause.AUTH) or isinstance(problem, Cached):
                raise
            if fault := site.explained(problem, self._site, self.settings.url or ""):
                raise fault from None
            if was_plain or not isinstance(problem, NotFound):
                raise
        self._has_plain_permalinks = True
        return self._call(build, read)

    @cached_property
    def _site(self) -> site.Site | None:
        return site.look_up(self.api)


def _ids(path: str, holder: Any) -> set[int]:
    return {id_ for id_ in value_at(path, holder) or () if type(id_) is int and id_}


def _listed_ids(replies: list[bytes]) -> set[int]:
    return set[int]().union(*(_ids("[].id", decode(reply)) for reply in replies))


def _bare(body: bytes) -> bytes:
    return body.removeprefix(codecs.BOM_UTF8)
