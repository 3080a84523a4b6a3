"""The gate: run every check, keep the failing rows, and store a verdict with each batch."""

from collections import defaultdict
from collections.abc import Collection
from datetime import date
from functools import partial

from orders_pipeline.dbt.graph import Node
from orders_pipeline.dbt.project import Result, raise_first_error
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.settings import Settings
from orders_pipeline.steps.checks import CHECKS, Finding, History
from orders_pipeline.steps.context import Blocked, CheckResult, Context, Outcome, out_of_order
from orders_pipeline.warehouse import Session, Sql
from orders_pipeline.warehouse.base import Row
from orders_pipeline.warehouse.tables import FAILURES

PASSED, BLOCKED = "passed", "blocked"
OVERRIDDEN = "overridden: "  # starts the reason of a record that an override set aside
WARNING_ROWS_KEPT = 1000  # per batch; an override needs every blocking row, a warning does not
UNSCOPED = "the test returns no _batch_id, so it blocks every day of the run"


def severity_of(settings: Settings, test: Node) -> str:
    """No setting lets a duplicate key through."""
    return "error" if test.guards_key else settings.checks.severity.get(test.name, test.severity)


def quality(context: Context, days: list[date], left_out: Collection[str] = ()) -> Outcome:
    outcome = Outcome()
    wanted = outcome.each(days, context.batch_id)
    with context.ready_warehouse.reading() as db:
        ready = {batch["_batch_id"] for batch in _transformed(db, list(wanted.values()))}
    if ready:
        judged = context.warehouse.write(partial(_judge, context, sorted(ready), left_out))
        outcome = Outcome(judged.done, outcome.failed | judged.failed, judged.checks)
    for day in wanted.keys() - outcome.done.keys() - outcome.failed.keys():
        outcome.failed[day] = out_of_order(f"the newest batch of {day} is not in raw", "transform")
    return outcome


def _transformed(db: Session, ids: list[str]) -> list[Row]:
    return db.rows(
        """select * from {ops}.batches where _batch_id in {ids} and transformed_at is not null
        order by _batch_id""",
        ids=ids,
    )


def _judge(context: Context, ids: list[str], left_out: Collection[str], db: Session) -> Outcome:
    settings, tests = context.settings, context.graph.tests("quality")
    results = context.dbt.build(tests, batch_ids=ids) if tests else []
    raise_first_error(results)
    severities = {
        check.name: settings.checks.severity.get(check.name, check.severity) for check in CHECKS
    }
    severities |= {test.name: severity_of(settings, test) for test in tests}
    failing: dict[str, list[Finding]] = defaultdict(list)
    for result in results:
        if result.status in ("fail", "warn"):
            test = context.graph.nodes[result.id]
            if result.status == "warn" and test.name not in settings.checks.severity:
                severities[test.name] = "error" if test.guards_key else "warn"  # under its error_if
            _collect(db, test.name, severities[test.name], result, ids, failing)

    db.run("delete from {audit}.failures where _batch_id in {ids}", ids=ids)
    db.run(
        "delete from {ops}.quarantine where _batch_id in {ids} and reason like {ours}",
        ids=ids,
        ours=f"{OVERRIDDEN}%",
    )
    outcome, history, overrides = Outcome(), History(settings, db, ids), _Overrides(db, ids)
    audit, verdicts = [], defaultdict(list)
    for batch in _transformed(db, ids):
        batch_id, day = batch["_batch_id"], batch["batch_day"]
        standing = defaultdict(list)
        for finding in (*history.findings(batch), *failing[batch_id]):
            action = overrides.excuse(batch_id, finding)
            if not action:
                standing[finding.check].append(finding)
            audit.append(
                {
                    "_batch_id": batch_id,
                    "check_name": finding.check,
                    "outcome": action or severities[finding.check],
                    "order_id": finding.order_id,
                    "detail": finding.detail,
                }
            )
        placed = history.placed.get(batch_id, 0)
        checks = [
            _result(name, day, severity, standing[name], placed)
            for name, severity in severities.items()
        ]
        outcome.checks += [check for check in checks if check.name not in left_out]
        if problem := _verdict(checks, left_out):
            outcome.failed[day] = problem
        else:
            history.passed(batch)
            warnings = sum(not check.passed for check in checks)
            outcome.done[day] = {"quality_gate": {"orders_placed": placed, "warnings": warnings}}
        verdicts[str(problem or "")[:2000]].append(batch_id)

    stamp = context.stamp()
    db.insert(FAILURES, [row | stamp for row in audit])
    db.insert(context.tables.quarantine, [row | stamp for row in overrides.set_aside.values()])
    for reasons, batch_ids in verdicts.items():
        db.run(
            """update {ops}.batches set verdict = {verdict}, reasons = {reasons}, judged_at = {now}
            where _batch_id in {ids}""",
            verdict=BLOCKED if reasons else PASSED,
            reasons=reasons,
            now=context.clock(),
            ids=batch_ids,
        )
    return outcome


def _collect(
    db: Session,
    name: str,
    severity: str,
    result: Result,
    ids: list[str],
    failing: dict[str, list[Finding]],
) -> None:
    """Only a failed test is run again for its rows; dbt storing all would double its work."""
    columns, _ = db.result(Sql(f"select * from ({result.compiled}\n) as failing limit 0"))
    if "_batch_id" not in columns:
        for batch_id in ids:
            failing[batch_id].append(Finding(name, f"{result.message}; {UNSCOPED}"))
        return
    rows = """select * from (
        select *, row_number() over (partition by _batch_id) as _nth from ({test}\n) as failing
        where _batch_id in {ids} or _batch_id is null) as numbered where {kept}"""
    kept = Sql(f"_nth <= {WARNING_ROWS_KEPT}" if severity == "warn" else "true")
    for row in db.rows(rows, test=Sql(result.compiled), ids=ids, kept=kept):
        del row["_nth"]
        batch_id, order_id = row.pop("_batch_id"), row.pop("order_id", None)
        detail = ", ".join(f"{column} {value}" for column, value in row.items())
        for blamed in [batch_id] if batch_id else ids:
            failing[blamed].append(Finding(name, detail, order_id))


class _Overrides:
    """An override holds for a version of an order, or else for one check of one batch."""

    def __init__(self, db: Session, ids: list[str]) -> None:
        self.set_aside: dict[tuple[str, int], Row] = {}
        self._versions = defaultdict(list)
        for row in db.rows(
            """select d._batch_id, d._record, d._ingested_at, d.order_id, o.check_name, o.action
            from {staging}.int_orders_dedup d
            join {ops}.overrides o on o.order_id = d.order_id and o.updated_at = d.updated_at
            where d._batch_id in {ids} order by o.given_at""",
            ids=ids,
        ):
            self._versions[row["_batch_id"], row["check_name"], row["order_id"]].append(row)
        self._waived = set(
            db.tuples(
                """select _batch_id, check_name, order_id from {ops}.overrides
                where _batch_id in {ids} and updated_at is null""",
                ids=ids,
            )
        )

    def excuse(self, batch_id: str, finding: Finding) -> str | None:
        key = (batch_id, finding.check, finding.order_id)
        if not (rows := self._versions.get(key)):
            return "waived" if key in self._waived else None
        if rows[-1]["action"] == "quarantined":
            reason = {"reason": f"{OVERRIDDEN}{finding.check}: {finding.detail}"}
            self.set_aside |= {(batch_id, row["_record"]): row | reason for row in rows}
        return str(rows[-1]["action"])


def _result(
    name: str, day: date, severity: str, findings: list[Finding], placed: int
) -> CheckResult:
    metadata = {"orders_placed": placed} if name == "row_count" else {"failures": len(findings)}
    if not findings:
        return CheckResult(name, day, True, severity, metadata=metadata)
    first = findings[0]
    # A test's columns may be a customer's details, and a summary can end up in an alert.
    private = name not in {check.name for check in CHECKS} and not first.detail.endswith(UNSCOPED)
    parts = [f"order {first.order_id}" if first.order_id else "", "" if private else first.detail]
    example = ": ".join(filter(None, parts))
    capped = "at least " * (private and len(findings) == WARNING_ROWS_KEPT)
    count = f"{capped}{len(findings):,} failing row{'s' * (len(findings) > 1)}"
    if not first.order_id and not private:
        summary = "; ".join(finding.detail for finding in findings[:3])
    else:
        summary = f"{count}, such as {example}" if example else count
    return CheckResult(name, day, False, severity, summary, metadata)


def _verdict(checks: list[CheckResult], left_out: Collection[str]) -> Problem | None:
    blocking = [check for check in checks if not check.passed and check.severity == "error"]
    if blocking:
        drift = any(check.name == "schema" for check in blocking)
        reasons = "; ".join(f"{check.name}: {check.summary}" for check in blocking)
        return Blocked(Cause.DBT if drift else Cause.GATE, reasons, "extract")
    if left_out:
        return Problem(
            Cause.GATE, f"left out of the run's selection: {', '.join(sorted(left_out))}"
        )
    return None
