"""The pipeline's definitions, to merge with a team's own. Start reading at defs/factory.py."""

import dagster as dg

from orders_pipeline.defs.factory import build_definitions
from orders_pipeline.settings import load_shops


@dg.definitions
def defs() -> dg.Definitions:
    return build_definitions(*load_shops())
