"""The deadline of the due day. It is an hour after each test begins."""

import pytest

from orders_pipeline.errors import Cause
from tests.support.orders import D1, day_plus, order
from tests.support.paging import causes, command, report, tick

pytestmark = pytest.mark.usefixtures("prepared", "before_the_deadline")


@pytest.fixture
def late(pipeline, receivers, before_the_deadline):
    """Watch from before the night until the second check after the deadline."""
    pipeline("pause")
    return [causes(tick(pipeline, minutes)) for minutes in (-32, 58, 61, 62)]


def test_it_pages_on_the_second_check_after_the_deadline(receivers, late):
    assert late == [[], [], [], [Cause.LATE]] and receivers.actions == ["trigger"]


def test_an_old_backfill_does_not_clear_it(pipeline, steps, late):
    pipeline.set(start_date=D1)
    steps.load(D1)
    assert causes(tick(pipeline, 63)) == [Cause.LATE]


def test_the_printed_run_clears_it_even_for_a_day_with_no_orders(pipeline, receivers, late):
    pipeline(*command(receivers.said()[0], "run"))
    assert not tick(pipeline, 64).open


def test_lateness_that_comes_first_becomes_its_causes_incident(pipeline, receivers, late):
    report(pipeline)
    assert causes(tick(pipeline, 63)) == [Cause.WAREHOUSE]
    assert len(receivers.threads) == 1 and receivers.actions == ["trigger"]


def test_a_rate_limit_pages_only_once_the_deadline_passes(pipeline, receivers):
    report(pipeline, cause=Cause.RATE_LIMIT)
    tick(pipeline)
    assert not receivers.events
    tick(pipeline, 61)
    assert receivers.actions == ["trigger"] and len(receivers.threads) == 1


def test_a_blocked_due_day_stays_one_incident_though_the_sweep_finds_stale_tables(
    pipeline, steps, receivers
):
    before = day_plus(pipeline.due, -1)
    pipeline.set(start_date=before, sweep__sla_hours=0.00001, schedule__sla_minutes=0.001)
    pipeline.shop.put([order("fine", before)])
    steps.run(before)
    report(pipeline, step="quality", cause=Cause.GATE, resume_from="extract")
    (incident,) = [tick(pipeline) for _ in range(3)][-1].open
    assert incident.late and pipeline("sweep", "--json", expect=1).json["anomalies"]
    assert len(receivers.threads) == 1 and receivers.actions == ["trigger"] and not receivers.issues


def test_a_pause_with_an_end_pages_no_one(pipeline):
    pipeline("pause", "--until", "3h")
    assert not any(tick(pipeline, minutes).open for minutes in (70, 71, 72))


def test_a_planned_pause_that_ends_names_the_day_it_skipped_and_pages_no_one(pipeline, receivers):
    pipeline("pause", "--until", "6h")
    pipeline("resume")
    assert not any(tick(pipeline, minutes).open for minutes in (70, 71, 72))
    (told,) = receivers.said()
    assert f"run --date {pipeline.due}" in told and not receivers.events


def test_a_first_start_after_the_deadline_pages_only_for_the_next_night(pipeline, receivers):
    assert not any(tick(pipeline, minutes).open for minutes in (70, 71, 72))
    (told,) = receivers.said()
    assert f"run --date {pipeline.due}" in told and not receivers.events
    for minutes in (70, 71):
        tick(pipeline, 24 * 60 + minutes)
    assert receivers.actions == ["trigger"]
