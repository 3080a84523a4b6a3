"""What dbt says of each node that it ran."""

from collections.abc import Iterable

import msgspec

from orders_pipeline.errors import Cause, Problem

# dbt reports the warehouse's troubles in the same way as a broken model.
WAREHOUSE_FAULTS = (
    *("could not set lock", "could not connect", "connection refused", "connection to server"),
    *("communication error", "server closed the connection", "terminating connection"),
    *("connection already closed", "no space left", "disk full", "statement timeout", "timed out"),
    *("serializable isolation", "deadlock detected", "authentication failed", "io error"),
    "lock timeout",
)


class Result(msgspec.Struct):
    """As in run_results.json."""

    unique_id: str
    status: str
    message: str | None
    execution_time: float
    compiled_code: str | None = None


def problem_from(message: str) -> Problem:
    text = " ".join(message.split())
    if any(fault in text.lower() for fault in WAREHOUSE_FAULTS):
        return Problem(Cause.WAREHOUSE, text, transient=True)
    return Problem(Cause.DBT, text)


def raise_first_error(results: Iterable[Result]) -> None:
    for result in results:
        if result.status == "error":
            raise problem_from(result.message or result.unique_id)
