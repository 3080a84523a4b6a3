"""Earlier releases, taken from git, so that no fixture can drift from what they really stored."""

import json
import os
import subprocess
import sys
from contextlib import contextmanager

from tests.support.home import ROOT
from tests.support.marks import missing

COMMITS = {1: "0e7c531", 2: "faf493a"}  # by the format that they store
# One process serves all commands, since starting one takes longer than a run.
SERVE = """
import json, os, sys
from orders_pipeline.cli import invoke
statuses = os.fdopen(os.dup(1), "w")
os.dup2(2, 1)
for line in sys.stdin:
    print(invoke(json.loads(line)), file=statuses, flush=True)
"""


def from_git(*args):
    done = subprocess.run(["git", "-C", ROOT, *args], capture_output=True)
    if done.returncode:
        missing(f"needs the git history, back to {COMMITS[1]}")
    return done.stdout


def check_out(format, folder):
    subprocess.run(
        ["tar", "-x", "-C", folder], input=from_git("archive", COMMITS[format]), check=True
    )
    return folder


@contextmanager
def commands_of(release):
    """Yield a function that runs that release's `orders`, with the settings as they are now."""
    log = release / "commands.log"
    env = os.environ | {"PYTHONPATH": str(release)}
    del env["ORDERS_DBT_CACHE"]  # it keeps its own, in the home
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}

    def orders(*args, expect=0):
        print(json.dumps(args), file=process.stdin, flush=True)
        assert process.stdout.readline().strip() == str(expect), log.read_text()

    line = [sys.executable, "-P", "-c", SERVE]
    with (
        log.open("w") as errors,
        subprocess.Popen(line, env=env, stderr=errors, **pipes) as process,
    ):
        yield orders
