"""The gate: our own checks, and dbt's tests of the staging models."""

from orders_pipeline.chain.step import Step
from orders_pipeline.defs.specs import Specs
from orders_pipeline.steps.gate import quality
from orders_pipeline.steps.gate.own_checks import CHECKS, own_severities


def step(specs: Specs) -> Step:
    severities = own_severities(specs.settings)
    own = [
        specs.check(c.name, "ops/quality_gate", c.description, severities[c.name] == "error")
        for c in CHECKS
    ]
    tests = specs.dbt_tests("quality")
    read = {dep.asset_key for test in tests for dep in test.additional_deps}
    read |= {test.asset_key for test in tests} - {specs.key("ops/quality_gate")}
    return Step(
        name="quality",
        work=quality,
        assets={
            "quality_gate": specs.asset(
                "ops/quality_gate",
                "The verdict of all checks. A red day's run lists the orders that fail them.",
                deps=read,
                kinds=["dbt", "python"],
            )
        },
        checks=[*own, *tests],
        retry_policy=specs.retries("quality"),
    )
