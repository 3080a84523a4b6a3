"""The problem that a history raises."""

from orders_pipeline.errors import Cause, Problem


class Refused(Problem):
    """Each reason names its cause, and the setting or the step that mends it."""

    def __init__(self, *reasons: str) -> None:
        self.reasons = reasons
        super().__init__(Cause.SETUP, f"history: {'. Also, '.join(reasons)}")
