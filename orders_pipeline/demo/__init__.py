"""The demo: a seeded shop behind a real HTTP server that speaks the Orders API."""

from collections.abc import Iterator
from contextlib import closing, contextmanager

from pydantic import SecretStr

from orders_pipeline.settings import Settings
from orders_pipeline.sources import Source, open_source


@contextmanager
def connected_source(settings: Settings) -> Iterator[Source]:
    """The configured source, or with none set, the demo API for as long as it is needed."""
    if not settings.is_demo:
        with closing(open_source(settings.source)) as source:
            yield source
        return
    from orders_pipeline.demo.orders import DemoShop
    from orders_pipeline.demo.server import CLIENT_ID, OrdersServer

    with OrdersServer(DemoShop(settings.demo), settings.demo.faults) as server:
        secret = SecretStr(settings.demo.client_secret)
        login = {"url": server.url, "client_id": CLIENT_ID, "client_secret": secret}
        with closing(open_source(settings.source.model_copy(update=login))) as source:
            yield source
