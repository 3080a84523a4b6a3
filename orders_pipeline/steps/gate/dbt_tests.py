"""Run the gate's dbt tests, and find which batch and order each failing row belongs to."""

from collections import defaultdict
from collections.abc import Iterator
from typing import Any

from orders_pipeline.core.errors import Cause, Problem
from orders_pipeline.dbt.graph import Node
from orders_pipeline.dbt.results import Result
from orders_pipeline.steps.gate.findings import WARNING_ROWS_KEPT, Finding
from orders_pipeline.steps.services import Services
from orders_pipeline.storage.warehouse import Session, Sql

UNSCOPED = "the test returns no _batch_id, so it blocks every day of the run"


def run(
    services: Services, db: Session, ids: list[str]
) -> tuple[dict[str, str], dict[str, list[Finding]]]:
    """Return each test's severity by the name of its check, and each batch's findings."""
    graph, tests = services.graph, services.graph.tests("quality")
    has_padded_ids = services.warehouse.may_confuse_stored_ids(db)
    variables = {"batch_ids": ids, "orders_has_padded_ids": has_padded_ids}
    failing = _with_rows(services, tests, variables)
    results = services.build(failing, **variables) if failing else []
    severities = {graph.check_names[test.id]: graph.severity(test) for test in tests}
    findings = defaultdict(list)
    for result in results:
        if result.status in ("fail", "warn"):
            name = graph.check_names[result.unique_id]
            severities[name] = graph.severity(graph.nodes[result.unique_id], result.status)
            for batch_id, finding in _failing_rows(db, name, severities[name], result, ids):
                findings[batch_id].append(finding)
    return severities, findings


def _with_rows(services: Services, tests: list[Node], variables: dict[str, Any]) -> list[Node]:
    """Return the tests that have any row, from one session. dbt would connect for each."""
    if not tests:
        return []
    results = services.dbt.compiled(services.warehouse, tests, load_id=services.run_id, **variables)
    code = {result.unique_id: result.compiled_code for result in results}
    for test in tests:
        if test.id not in code:  # dbt only warns, and goes on
            raise Problem(
                Cause.DBT, f"the test {test.name} reads a model or source that is missing"
            )
    counts = [
        f"select {number}, count(*) from ({code[test.id]}\n) as failing"
        for number, test in enumerate(tests)
    ]
    try:
        with services.warehouse.reading() as db:  # on DuckDB, the writer's would lock dbt out
            failing = dict(db.all_of(counts))
    except Problem:
        return tests  # dbt says which of them is broken, or that the warehouse is
    return [test for n, test in enumerate(tests) if failing[n] or not test.passes_if_empty]


def _failing_rows(
    db: Session, name: str, severity: str, result: Result, ids: list[str]
) -> Iterator[tuple[str, Finding]]:
    """Run a failed test again for its rows. To have dbt store them all would double its work."""
    test = Sql(f"{result.compiled_code}\n")
    if "_batch_id" not in db.columns_of(test):
        yield from ((batch_id, Finding(name, f"{result.message}; {UNSCOPED}")) for batch_id in ids)
        return
    rows = """select * from (
        select *, row_number() over (partition by _batch_id) as _nth from ({test}) as failing
        where _batch_id in {ids} or _batch_id is null) as numbered where {kept}"""
    kept = Sql(f"_nth <= {WARNING_ROWS_KEPT}" if severity == "warn" else "true")
    for row in db.rows(rows, test=test, ids=ids, kept=kept):
        del row["_nth"]
        batch_id, order_id = row.pop("_batch_id"), row.pop("order_id", None)
        detail = ", ".join(f"{column} {value}" for column, value in row.items())
        for blamed in [batch_id] if batch_id else ids:
            yield blamed, Finding(name, detail, order_id, is_private=True)
