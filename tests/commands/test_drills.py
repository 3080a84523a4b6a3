"""The game days. Each starts several processes, so CI plays only the one that the README shows."""

import re
import subprocess

import pytest

from tests.support.marks import long, slow


@pytest.fixture
def drill(pipeline, monkeypatch):
    monkeypatch.setattr("tempfile.tempdir", str(pipeline.folder))
    return lambda failure: pipeline("drill", failure).out


@slow
def test_a_drill_touches_nothing_real_and_its_printed_command_ends_it(pipeline, receivers, drill):
    shown = drill("F4")
    assert not receivers.messages and not pipeline.home.exists()
    subprocess.run(re.search(r"\S+ orders override.*", shown)[0], shell=True, check=True)
    wrapper = re.search(r"\S+in-drill", shown)[0]
    assert "F4" not in subprocess.check_output([wrapper, "orders", "notify"], text=True)


@long
@pytest.mark.parametrize("failure", ["F1", "F2", "F3", "F5", "F6"])
def test_a_drill_shows_the_page_of_its_failure(drill, failure):
    shown = drill(failure)
    subprocess.run([re.search(r"\S+in-drill", shown)[0], "orders", "stop"], check=True)
    assert f"] {failure}" in shown
