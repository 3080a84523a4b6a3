"""One thing that a check found, and how to sum many of them up."""

from dataclasses import dataclass

WARNING_ROWS_KEPT = 1000  # per batch; an override needs every blocking row, a warning does not


@dataclass(frozen=True)
class Finding:
    check: str
    detail: str
    order_id: str | None = None
    # A dbt test's columns may be a customer's details, and a summary can end up in an alert.
    is_private: bool = False


def summary(findings: list[Finding]) -> str:
    if not findings:
        return ""
    first = findings[0]
    if not first.order_id and not first.is_private:  # about the batch as a whole
        return "; ".join(finding.detail for finding in findings[:3])

    count = f"{len(findings):,} failing rows" if len(findings) > 1 else "1 failing row"
    if first.is_private and len(findings) == WARNING_ROWS_KEPT:
        count = f"at least {count}"
    if not first.order_id:
        return count
    example = f"{count}, such as order {first.order_id}"
    return example if first.is_private else f"{example}: {first.detail}"
