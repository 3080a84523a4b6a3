"""Any JSON API, described by settings."""

import codecs
import json
from collections.abc import Callable, Iterator
from datetime import datetime
from typing import Any
from urllib.parse import quote
from zoneinfo import ZoneInfo

import httpx

from orders_pipeline.settings.source import merge, nested
from orders_pipeline.sources import paging
from orders_pipeline.sources.base import Page, Source, Window
from orders_pipeline.sources.http import NotFound, Reply, Unavailable
from orders_pipeline.sources.replies import ABSENT, decode, reader, records_at

Read = Callable[[Reply], Page]


class RestSource(Source):
    def _pages(self, window: Window) -> Iterator[Page]:
        return self._walk(self.settings.path, self._params(window), self._read_orders)

    def count(self, window: Window) -> int | None:
        if not self.settings.total:
            return None
        size_param = self.settings.paging.size_param
        params = self._params(window) | ({size_param: 1} if size_param else {})
        return self.api.call(
            lambda: self._request(self.settings.path, params), self._read_orders
        ).total

    def by_id(self, order_id: str) -> Page | None:
        """The order is stored as a listing of one, so that it is staged like any other."""
        if not (path := self.settings.order_path):
            return None

        def read(reply: Reply) -> Page:
            if self.mapper.order_id(record := decode(reply.body)) != order_id:
                raise Unavailable(f"the reply is not order {order_id}")
            body = b"[" + reply.body.removeprefix(codecs.BOM_UTF8) + b"]"
            for key in reversed(list(filter(None, self.settings.records.split(".")))):
                body = b"{%s:%s}" % (json.dumps(key).encode(), body)
            return self._page(body, reply.fetched_at, [record], None)

        target = path.replace("{id}", quote(order_id, safe=""))
        try:
            return self.api.call(
                lambda: self.api.request("GET", target, params=self.settings.params), read
            )
        except NotFound:
            return None

    def catalogue(self) -> Iterator[Page]:
        if not self.settings.catalogue:
            return iter(())
        return self._bounded(self._walk(self.settings.catalogue.path, {}, self._read_products))

    def orders(self, body: bytes) -> list[Any]:
        return self._orders_in(decode(body)) if body else []

    def _orders_in(self, document: Any) -> list[Any]:
        # Some APIs answer a bare {} when nothing matches.
        return records_at(document, self.settings.records) if document != {} else []

    def products(self, body: bytes) -> list[Any]:
        catalogue = self.settings.catalogue
        return records_at(decode(body), catalogue.records) if body and catalogue else []

    def _params(self, window: Window) -> dict[str, Any]:
        params: dict[str, Any] = dict(self.settings.params)
        for bound in ("updated_since", "updated_before", "created_since", "created_before"):
            if moment := getattr(window, bound):
                params[getattr(self.settings.window, bound)] = self._edge(moment, bound)
        return params | (self.settings.deleted_params if window.deleted else {})

    def _edge(self, moment: datetime, bound: str) -> str:
        """Err on the wide side: the stage step drops what lies outside the day."""
        window = self.settings.window
        if bound.endswith("since") and not window.since_inclusive:
            moment -= self.resolution
        if window.format in ("epoch", "epoch_ms"):
            return str(int(moment.timestamp()) * (1 if window.format == "epoch" else 1000))
        local = moment.astimezone(ZoneInfo(window.timezone))
        if window.format == "rfc3339":
            return local.isoformat(timespec="seconds").replace("+00:00", "Z")
        cut_short = self.resolution.days and (local.hour or local.minute)
        if bound.endswith("before") and cut_short and not window.before_inclusive:
            local += self.resolution
        return local.strftime(window.format)

    def _request(self, path: str, params: dict[str, Any]) -> httpx.Request:
        if self.settings.method == "GET" or path != self.settings.path:
            return self.api.request("GET", path, params=params)
        body = self.settings.body
        for name, value in params.items():  # in a body, a name is a path
            body = merge(body, nested(name.split("."), value))
        return self.api.request("POST", path, json=body)

    def _walk(self, path: str, params: dict[str, Any], read: Read) -> Iterator[Page]:
        style = self.settings.paging
        follows_urls = style.type in ("next_url", "link")
        fixed_size = self.page_size if style.type == "page" else None

        def build(position: Any) -> httpx.Request:
            size = {style.size_param: fixed_size or self.page_size} if style.size_param else {}
            if position is None:
                return self._request(path, params | size)
            if follows_urls:
                listing = self.api.request("GET", path).url
                return self.api.request("GET", self.api.on_own_host(listing, position))
            return self._request(path, params | size | {style.param or style.type: position})

        def ask(position: Any) -> Page:
            return self.api.call(lambda: build(position), read, shrink=self.shrink_page)

        def fetch(position: Any) -> Page:
            page = ask(position)
            return ask(position) if page.is_bare else page  # believed only the second time

        if style.type == "offset":
            return paging.by_offset(fetch)
        if style.type == "page":
            return paging.by_number(fetch, style.first_page)
        return paging.by_token(fetch)

    def _read_orders(self, reply: Reply) -> Page:
        document = {} if reply.status == 204 else decode(reply.body)
        records, total = self._orders_in(document), self._total(reply, document)
        may_be_bare = document == {} and self.settings.kind == "rest"
        if total is None and self.settings.total and not may_be_bare:
            raise Unavailable(f"the reply has no count at {self.settings.total}")
        page = self._page(reply.body, reply.fetched_at, records, total)
        page.next, page.is_bare = self._next(reply, document), document == {}
        if (path := self.settings.paging.next) and not page.next:
            page.is_flagged_last = reader(path)(document) is not ABSENT
        return page

    def _read_products(self, reply: Reply) -> Page:
        if reply.status == 204 or (document := decode(reply.body)) == {}:
            return Page(b"", reply.fetched_at, [], [], None, is_bare=True)
        ids = [repr(record) for record in self.products(reply.body)]
        total, following = self._total(reply, document), self._next(reply, document)
        return Page(reply.body, reply.fetched_at, ids, [], total, following)

    def _total(self, reply: Reply, document: Any) -> int | None:
        where = self.settings.total or ""
        header = where.removeprefix("header:").strip()
        value = (
            reply.headers.get(header) if where.startswith("header:") else reader(where)(document)
        )
        return int(value) if where and type(value) is str and value.isdecimal() else None

    def _next(self, reply: Reply, document: Any) -> str | None:
        style = self.settings.paging
        if style.type == "link":
            return reply.links.get("next", {}).get("url")
        if style.type not in ("cursor", "next_url") or not style.next:
            return None
        if style.next.startswith("header:"):
            return reply.headers.get(style.next.removeprefix("header:").strip()) or None
        value = reader(style.next)(document)
        return str(value) if value and value is not ABSENT else None
