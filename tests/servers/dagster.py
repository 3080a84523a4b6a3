"""A real Dagster webserver and daemon on loopback."""

import os
import signal
import socket
import subprocess
import time
from contextlib import contextmanager, suppress

import httpx

from orders_pipeline.runs.tags import FIRST_DAY, LAST_DAY, ONE_DAY
from tests.driver import BIN

LOCATION = {"repositoryLocationName": "orders", "repositoryName": "__repository__"}


def eventually(condition, seconds=150):
    deadline = time.monotonic() + seconds
    while not (result := condition()):
        assert time.monotonic() < deadline, "it did not happen in time"
        time.sleep(0.5)
    return result


class Dagster:
    def __init__(self, port, process):
        self.process = process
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

    def status(self, run_id):
        return next(run["status"] for run in self.runs() if run["id"] == run_id)

    def launch(self, first, last=None):
        """A run of the job, as its page launches one."""
        span = {FIRST_DAY: first, LAST_DAY: last} if last else {ONE_DAY: first}
        params = {
            "selector": LOCATION | {"jobName": "orders_chain"},
            "executionMetadata": {"tags": [{"key": k, "value": v} for k, v in span.items()]},
        }
        launch = "mutation($p: ExecutionParams!) {launchRun(executionParams: $p) {... on LaunchRunSuccess {run {id}}}}"
        return self.ask(launch, p=params)["run"]["id"]

    def re_execute(self, run_id, strategy):
        again = "mutation($p: ReexecutionParams!) {launchRunReexecution(reexecutionParams: $p) {__typename ... on PythonError {message} ... on LaunchRunSuccess {run {id}}}}"
        reply = self.ask(again, p={"parentRunId": run_id, "strategy": strategy})
        assert "run" in reply, reply
        return reply["run"]["id"]

    def ended(self, run_id, seconds=150):
        """Its last status."""
        done = ("SUCCESS", "FAILURE", "CANCELED")
        return eventually(lambda: (status := self.status(run_id)) in done and status, seconds)

    def colours(self, *path):
        days = """query($path: [String!]!) {assetNodeOrError(assetKey: {path: $path}) {... on AssetNode {
            assetPartitionStatuses {... on TimePartitionStatuses {ranges {status startKey endKey}}}}}}"""
        ranges = self.ask(days, path=path)["assetPartitionStatuses"]["ranges"]
        return [(r["status"], r["startKey"], r["endKey"]) for r in ranges]

    def schedule(self, name):
        query = "query($s: ScheduleSelector!) {scheduleOrError(scheduleSelector: $s) {... on Schedule {scheduleState {id status}}}}"
        return self.ask(query, s=LOCATION | {"scheduleName": name})["scheduleState"]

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
        dagster = Dagster(port, process)
        eventually(lambda: process.poll() is not None or dagster.is_up())
        assert process.poll() is None, (folder / "dagster.log").read_text()
        yield dagster
    finally:
        process.send_signal(signal.SIGINT)
        with suppress(subprocess.TimeoutExpired):
            process.wait(8)
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
