"""Shops' APIs. Transport, pacing, retries and mapping are shared; a kind adds what differs."""

from orders_pipeline.settings.source import SourceSettings
from orders_pipeline.sources.base import Page, Source, Window
from orders_pipeline.sources.orders_api import OrdersApi
from orders_pipeline.sources.rest import RestSource
from orders_pipeline.sources.shopify import Shopify

__all__ = ["Page", "Source", "Window", "open_source"]


def open_source(settings: SourceSettings) -> Source:
    kinds: dict[str, type[Source]] = {"orders_api": OrdersApi, "shopify": Shopify}
    return kinds.get(settings.kind, RestSource)(settings)
