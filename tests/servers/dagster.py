"""A real Dagster webserver and daemon on loopback."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from tests.driver import BIN


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.5)
    return result


class Dagster:
    def __init__(self, port):
        self.url = f"http://127.0.0.1:{port}"

    def ask(self, query, **variables):
        reply = httpx.post(
            f"{self.url}/graphql", json={"query": query, "variables": variables}, timeout=60
        ).json()
        assert "errors" not in reply, reply
        return next(iter(reply["data"].values()))

    def is_up(self):
        with suppress(httpx.TransportError):
            return self.ask("{assetNodes {id}}")

    def runs(self):
        found = self.ask(
            "{runsOrError {... on Runs {results {id status jobName startTime endTime}}}}"
        )["results"]
        return [run for run in found if run["jobName"] in ("orders_chain", "__ASSET_JOB")]

    def finished_runs(self, count):
        def finished():
            runs = self.runs()
            return len(runs) >= count and all(run["endTime"] for run in runs) and runs

        return eventually(finished)


@contextmanager
def running_dagster(folder, command=("dagster", "dev")):
    with socket.create_server(("127.0.0.1", 0)) as probe:
        port = probe.getsockname()[1]
    with (folder / "dagster.log").open("a") as log:
        line = [BIN / command[0], *command[1:], "--port", str(port)]
        process = subprocess.Popen(line, cwd=folder, stdout=log, stderr=log, start_new_session=True)
    try:
        dagster = Dagster(port)
        eventually(lambda: process.poll() is not None or dagster.is_up())
        assert process.poll() is None, (folder / "dagster.log").read_text()
        yield dagster
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(8)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
