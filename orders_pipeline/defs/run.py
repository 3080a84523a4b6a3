"""What a run's ops share: the steps' context, and which days are still in play."""

from collections.abc import Callable
from dataclasses import dataclass, field
from datetime import date

import dagster as dg

from orders_pipeline.alerts import journal
from orders_pipeline.days import describe
from orders_pipeline.errors import Problem
from orders_pipeline.settings import STEPS, Step
from orders_pipeline.steps.context import Context


@dataclass
class Run:
    """The resource that a run's ops share. A run started mid-chain begins with an empty one."""

    context: Context
    echo: Callable[[str], None]
    has_begun: bool = False
    done: dict[str, set[date]] = field(default_factory=dict)
    failed: dict[date, tuple[Step, Problem]] = field(default_factory=dict)

    def enter(self, op: dg.OpExecutionContext) -> Context:
        """From here on, what the steps say goes to this op's log."""

        def say(message: str) -> None:
            self.echo(message)
            op.log.info(message)

        self.context.say = say
        return self.context

    def inherit(self, op: dg.OpExecutionContext, first_step: int) -> None:
        """A re-execution skips the earlier steps, so the days that failed them stay failed."""
        begun, self.has_begun = self.has_begun, True
        parent_id = op.run.parent_run_id
        if begun or not parent_id or not (parent := op.instance.get_run_record_by_id(parent_id)):
            return
        for _, entry in journal.read(op.instance, parent.create_timestamp.timestamp()):
            for step in (step for step in STEPS[:first_step] if step == entry.step):
                if entry.kind == "failed" and entry.run_id == op.run.parent_run_id:
                    self.failed |= dict.fromkeys(
                        entry.days, (step, Problem(entry.cause, entry.text))
                    )

    def days_for(self, step: Step, days: list[date]) -> list[date]:
        side_by_side = {"export", "models"}
        stopped = {d for d, (at, _) in self.failed.items() if {at, step} != side_by_side}
        return [day for day in days if day not in stopped | self.done.get(step, set())]

    def summary(self) -> str:
        days: dict[str, list[date]] = {}
        for day, (step, problem) in self.failed.items():
            days.setdefault(f"at {step}: {problem}", []).append(day)
        return "\n".join(f"{describe(dates)} failed {why}" for why, dates in days.items())
