"""The Orders API: a preset of `rest`, with a quicker look at each page."""

import msgspec

from orders_pipeline.sources.base import Page, sample
from orders_pipeline.sources.http import Reply
from orders_pipeline.sources.mapping import parse_time
from orders_pipeline.sources.rest import RestSource


class _Order(msgspec.Struct, gc=False):
    order_id: str | int
    order_date: str
    updated_at: str


class _Reply(msgspec.Struct):
    data: list[_Order]
    next_cursor: str | None
    total_count: int


_decoder = msgspec.json.Decoder(_Reply)


class OrdersApi(RestSource):
    def _read_orders(self, reply: Reply) -> Page:
        try:
            if not self.mapper.is_identity:
                return super()._read_orders(reply)
            page = _decoder.decode(reply.body)
        except (msgspec.DecodeError, UnicodeError, RecursionError):
            return super()._read_orders(reply)  # it copes with any record, or says what is wrong
        times = [
            (parse_time(order.updated_at, None, None), parse_time(order.order_date, None, None))
            for order in sample(page.data)
        ]
        ids = [str(order.order_id) or None for order in page.data]
        return Page(reply.body, reply.fetched_at, ids, times, page.total_count, page.next_cursor)
