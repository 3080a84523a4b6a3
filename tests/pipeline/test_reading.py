"""What people read: the terminal, CSV and the morning summary."""

import csv
import io
from datetime import UTC, datetime

from orders_pipeline import progress
from orders_pipeline.operations import watch
from tests.driver import D1, day_plus, order


def test_csv_keeps_text_from_being_a_formula_and_money_has_its_places(pipeline):
    texts = ["=1+1", "+49 30", "-x", "@a", " =1", 'a,"b"\nc', "007"]
    values = ", ".join(f"('{text}')" for text in texts)
    query = f'select text as "=h", -1.50 as n from (values {values}) as t(text)'
    header, *rows = csv.reader(io.StringIO(pipeline("sql", "--csv", query).out))
    assert header == ["'=h", "n"] and {number for _, number in rows} == {"-1.50"}
    assert [text for text, _ in rows] == [*(f"'{text}" for text in texts[:5]), *texts[5:]]

    query = """select currency, cast(n as decimal(18,4)) as n from (values
        ('EUR', 1.5), ('JPY', 80), ('KWD', 1.5), ('GBP', 0.001)) as t(currency, n)"""
    shown = pipeline("sql", query).out.split()
    assert shown[-8:] == ["EUR", "1.50", "JPY", "80", "KWD", "1.500", "GBP", "0.001"]


def test_a_bar_shows_the_time_left_only_on_a_terminal(monkeypatch):
    class Terminal(io.StringIO):
        def isatty(self):
            return True

    monkeypatch.setattr(progress, "SECONDS_BEFORE_SHOWN", 0)
    for stream, is_shown in ((Terminal(), True), (io.StringIO(), False)):
        monkeypatch.setattr("sys.stderr", stream)
        with progress.bar("extract", 10, "days"):
            assert ("0/10 days, ? left" in stream.getvalue()) == is_shown


def test_the_morning_summary_is_sent_once_and_only_if_asked_for(pipeline, receivers):
    week_before = day_plus(D1, -7)
    pipeline.shop.put(
        [order("old", week_before, amounts=("1000",)), order("new", amounts=("1250",))]
    )
    pipeline.run(week_before)

    def summaries(hour):
        with pipeline.instance() as instance:
            watch.alerts(instance, pipeline.settings, datetime(2026, 7, 6, hour, tzinfo=UTC))
        return [message for message in receivers.messages if "Sales on" in message["text"]]

    pipeline.set(slack__summary_channel="#sales")
    assert not summaries(8)  # the day is not there yet
    pipeline.run(D1)
    assert not summaries(6)
    pipeline.set(slack__summary_channel=None)
    assert not summaries(8)
    pipeline.set(slack__summary_channel="#sales")
    (message,) = summaries(8)
    assert message["channel"] == "#sales" and summaries(9) == [message]
    assert "EUR 1,250.00 from 1 orders (+25.0% on last week)" in message["text"]
