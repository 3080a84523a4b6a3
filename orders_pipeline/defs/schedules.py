"""When things run: the nightly chain, and the sensor that turns failures into pages."""

from datetime import date

import dagster as dg

from orders_pipeline.alerts import pause, runs, wording
from orders_pipeline.alerts.notify import notify
from orders_pipeline.days import Clock, nightly_days
from orders_pipeline.settings import Settings


def default_status(settings: Settings) -> dg.DefaultScheduleStatus:
    return dg.DefaultScheduleStatus("RUNNING" if settings.runs_unasked else "STOPPED")


def nightly(settings: Settings, job_name: str) -> dg.ScheduleDefinition:
    @dg.schedule(
        name=pause.NIGHTLY_SCHEDULE,
        job_name=job_name,
        cron_schedule=f"{settings.schedule.at.minute} {settings.schedule.at.hour} * * *",
        execution_timezone=settings.timezone,
        default_status=default_status(settings),
    )
    def schedule(context: dg.ScheduleEvaluationContext) -> list[dg.RunRequest] | dg.SkipReason:
        """The day that has just ended, then up to seven that were missed."""
        now = context.scheduled_execution_time
        if pause.held_until(context.instance, now):
            return dg.SkipReason("Paused; `orders resume` ends it.")
        # From the tick's own date: on a clock-change night the set time may not exist.
        due = date.fromordinal(now.astimezone(settings.zone).toordinal() - 1)
        published = set(
            map(date.fromisoformat, context.instance.get_materialized_partitions(runs.EXPORTS))
        )
        return [
            dg.RunRequest(
                run_key=f"{due} {day}",
                partition_key=str(day),
                tags={
                    "dagster/priority": str(10 - rank),
                    runs.CATCH_UP if rank else runs.NIGHTLY: "true",
                },
            )
            for rank, day in enumerate(nightly_days(due, published))
            if day >= settings.start_date
        ]

    return schedule


def alerts(settings: Settings, clock: Clock) -> dg.SensorDefinition:
    @dg.sensor(
        name="alerts", minimum_interval_seconds=15, default_status=dg.DefaultSensorStatus.RUNNING
    )
    def sensor(context: dg.SensorEvaluationContext) -> dg.SkipReason:
        """Opens and resolves incidents, checks freshness, and tells Slack and PagerDuty."""
        state = notify(context.instance, settings, clock())
        for error in state.errors:
            context.log.error(f"Not delivered yet: {error}")
        for incident in state.open:
            if incident.opened_at == state.last_pass:
                context.log.warning(wording.page(settings, incident, slack=False))
        headlines = [wording.headline(settings, incident) for incident in state.open]
        return dg.SkipReason("Open: " + "; ".join(headlines) if headlines else "No open incident.")

    return sensor
