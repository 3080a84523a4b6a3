"""One HTML page of the shop's sales. It holds no personal data, and loads nothing from outside.

`figures` reads the numbers, `charts` draws them, `calendar` lays out the days, and `page.html`
puts them together.
"""

from pathlib import Path

import jinja2
from plotly.offline import get_plotlyjs

from orders_pipeline.dashboard import calendar, figures
from orders_pipeline.money import at_its_places
from orders_pipeline.operations.status import from_ledger
from orders_pipeline.steps.context import Context


def render(context: Context) -> str:
    settings, now = context.settings, context.clock()
    days = from_ledger(context)
    last = max((day for day, entry in days.items() if entry.published), default=None)
    templates = jinja2.Environment(
        loader=jinja2.FileSystemLoader(Path(__file__).parent),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
    )
    templates.filters["money"] = at_its_places
    sections = figures.sections(context, last) if last else []
    return templates.get_template("page.html").render(
        settings=settings,
        made_at=now.astimezone(settings.zone),
        last=last,
        due=settings.due_day(now),
        sections=sections,
        months=calendar.months(days, settings.due_day(now)),
        states=calendar.STATES,
        plotly=get_plotlyjs() if sections else "",
    )
