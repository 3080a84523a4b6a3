"""A pipeline with a real Dagster beside it."""

import threading
from contextlib import contextmanager
from dataclasses import dataclass

from tests.servers.dagster import Dagster
from tests.servers.receivers import Receivers
from tests.support.pipeline import Pipeline


@dataclass
class Deployment:
    pipeline: Pipeline
    dagster: Dagster
    receivers: Receivers | None = None


def share(pipeline, prepared_home):
    """Make the pipeline usable from each test's own folder."""
    prepared_home.copy_data_to(pipeline)
    pipeline.set(home=pipeline.home)


@contextmanager
def held_at_the_source(server, launch):
    """Launch a run, and keep its first listing unanswered until the block ends."""
    asked, released = threading.Event(), threading.Event()
    server.before = lambda request: asked.set() or (released.wait(300) and None)
    try:
        launched = launch()
        assert asked.wait(200)
        yield launched
    finally:
        released.set()
