"""Build the dbt models downstream of the facts: the report, then the analysts' own."""

from collections.abc import Collection
from datetime import date

from orders_pipeline.dbt.graph import REPORT
from orders_pipeline.dbt.project import problem_from, raise_first_error
from orders_pipeline.steps.context import CheckResult, Context, Outcome, out_of_order
from orders_pipeline.steps.quality import severity_of
from orders_pipeline.warehouse import Session


def only_published(db: Session, days: list[date], outcome: Outcome) -> list[date]:
    query = "select batch_day from {ops}.loads where batch_day in {days}"
    published = set(db.column(query, days=days))
    for day in set(days) - published:
        outcome.failed[day] = out_of_order(f"{day} is not published", "extract")
    return sorted(published)


def report(context: Context, days: list[date]) -> Outcome:
    outcome, models = Outcome(), context.graph.models("report")
    with context.ready_warehouse.writing() as db:
        variables = {"days": [str(day) for day in days], "load_id": context.run_id}
        raise_first_error(context.dbt.build(models, **variables))
        rows = db.rows("select * from {marts}.sales_report where order_day in {days}", days=days)
        days = only_published(db, days, outcome)
    for day in days:
        sales = [row for row in rows if row["order_day"] == day]
        # Floats only for the UI's plots.
        plotted = {f"net_{row['currency']}": float(row["net"]) for row in sales if "net" in row}
        plotted["orders"] = sum(row.get("orders", 0) for row in sales)
        outcome.done[day] = {model.id: {} for model in models} | {REPORT: plotted}
    return outcome


def models(context: Context, days: list[date], selected: Collection[str]) -> Outcome:
    """Whatever else the project holds. Each model that builds counts, even if another fails."""
    outcome, graph = Outcome(), context.graph
    if context.dbt.parse_problem:
        raise context.dbt.parse_problem
    nodes = [n for n in (*graph.models("models"), *graph.tests("models")) if n.id in selected]
    if not nodes:
        return Outcome(done={day: {} for day in days})
    with context.ready_warehouse.writing():
        results = context.dbt.build(nodes, days=[str(day) for day in days], load_id=context.run_id)
    built = {r.id: {"seconds": r.seconds} for r in results if r.status == "success"}
    outcome.done = {day: dict(built) for day in days}
    errors = [result.message for result in results if result.status == "error"]
    for result in results:
        node = graph.nodes.get(result.id)
        if node and node.kind == "test" and result.status in ("pass", "warn", "fail"):
            passed, severity = result.status == "pass", severity_of(context.settings, node)
            outcome.checks += [
                CheckResult(node.name, d, passed, severity, result.message) for d in days
            ]
            if result.status == "fail" and severity == "error":
                errors.append(f"test {node.name}: {result.message}")
    if errors:
        outcome.failed = dict.fromkeys(days, problem_from("; ".join(errors)))
    return outcome
