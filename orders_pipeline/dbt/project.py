"""The dbt project: its profile, its cached parse, and calls to it."""

import argparse
import hashlib
import json
import os
import subprocess
import sys
from collections.abc import Sequence
from dataclasses import dataclass
from importlib.metadata import version
from pathlib import Path
from typing import Any

import msgspec
import yaml

from orders_pipeline.dbt import process
from orders_pipeline.dbt.graph import Graph, Node
from orders_pipeline.errors import Cause, Problem
from orders_pipeline.warehouse import Warehouse

NOT_SOURCE = {"target", "logs", "__pycache__"}
CORE = (
    *("dbt_project.yml", "macros/", "tests/", "models/sources.yml"),
    *("models/staging/", "models/intermediate/", "models/marts/sales_report.sql"),
)
# dbt reports the warehouse's troubles in the same way as a broken model.
WAREHOUSE_FAULTS = (
    *("could not set lock", "could not connect", "connection refused", "connection to server"),
    *("communication error", "server closed the connection", "terminating connection"),
    *("connection already closed", "no space left", "disk full", "statement timeout", "timed out"),
    *("serializable isolation", "deadlock detected", "authentication failed", "io error"),
)


@dataclass(frozen=True)
class Result:
    id: str
    status: str
    message: str
    seconds: float
    compiled: str


def problem_from(message: str) -> Problem:
    text = " ".join(message.split())
    if any(fault in text.lower() for fault in WAREHOUSE_FAULTS):
        return Problem(Cause.WAREHOUSE, text, transient=True)
    return Problem(Cause.DBT, text)


def raise_first_error(results: Sequence[Result]) -> None:
    for result in results:
        if result.status == "error":
            raise problem_from(result.message)


class DbtProject:
    def __init__(self, warehouse: Warehouse) -> None:
        self.warehouse, self.settings = warehouse, warehouse.settings
        self.folder = self.settings.dbt_project.expanduser().resolve()
        self.home = self.settings.data_dir / "dbt"
        self.parse_problem: Problem | None = None
        self._fingerprint = self._digest(("",))

    @property
    def variables(self) -> dict[str, Any]:
        schemas = {f"{role}_schema": name for role, name in self.settings.schemas}
        return schemas | {"source_has_lines": self.settings.source.has_lines}

    def _digest(self, prefixes: tuple[str, ...]) -> str:
        """Of everything that a parse depends on."""
        database = self.warehouse.dbt_target().get("dbname")
        facts = (version("dbt-core"), version("orders-pipeline"), self.settings.engine, database)
        digest = hashlib.sha256(repr((facts, self.folder, self.variables)).encode())
        for folder, folders, files in os.walk(self.folder):
            folders[:] = sorted(f for f in folders if f not in NOT_SOURCE and f[0] != ".")
            for path in sorted(Path(folder, file) for file in files if file[0] != "."):
                name = path.relative_to(self.folder).as_posix()
                if name.startswith(prefixes):
                    digest.update(name.encode() + b"\0" + path.read_bytes())
        return digest.hexdigest()[:20]

    def _environment(self, connects: bool) -> dict[str, str]:
        """Writes the profile, and points dbt at it and at the home for all that it writes."""
        target = self.warehouse.dbt_target() | {"schema": self.settings.schemas.marts}
        profile = json.dumps({"orders": {"target": "main", "outputs": {"main": target}}})
        self.home.mkdir(parents=True, exist_ok=True)
        path = self.home / "profiles.yml"
        if not path.exists() or path.read_text() != profile:
            process.write_whole(path, profile.encode())
        return (self.warehouse.dbt_variables() if connects else {}) | {
            "DBT_PROJECT_DIR": str(self.folder),
            "DBT_PROFILES_DIR": str(self.home),
            "DBT_TARGET": "main",
            "DBT_TARGET_PATH": str(self.home / "target"),
            "DBT_LOG_PATH": str(self.home / "logs"),
            **process.NO_TELEMETRY,
        }

    def by_hand(self, args: Sequence[str], connects: bool) -> int:
        """Run dbt's own command line on the terminal. The user's --vars join ours."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--vars", type=yaml.safe_load, default={})
        given, rest = parser.parse_known_args(args)
        line = [
            sys.executable,
            "-P",
            "-c",
            "from dbt.cli.main import cli; cli(prog_name='dbt')",
            *rest,
        ]
        line += ["--vars", json.dumps(self.variables | given.vars, default=str)]
        return subprocess.call(line, env=os.environ | self._environment(connects))

    @property
    def _cache(self) -> Path:
        return self.home / "parsed" / self._fingerprint

    def _request(self, args: Sequence[str] = (), **variables: Any) -> dict[str, Any]:
        self._cache.mkdir(parents=True, exist_ok=True)
        quiet = ("--log-level", "none", "--log-level-file", "info", "--no-use-colors")
        return {
            "fingerprint": self._fingerprint,
            "adapter": self.settings.engine,
            "cache": str(self._cache),
            "flags": [*quiet, "--no-write-json", "--vars", json.dumps(self.variables | variables)],
            "args": args,
            "parse_vars": json.dumps(self.variables),
            "environment": self._environment(connects=bool(args)),
        }

    def _ask(self, request: dict[str, Any]) -> list[Result]:
        reply = process.ask(request)
        if "error" in reply:
            raise problem_from(reply["error"])
        return [Result(**result) for result in reply.get("results", [])]

    def warm_up(self) -> None:
        """Have the worker load dbt and the manifest while this process does other things."""
        process.ask(self._request(), wait=False)

    def graph(self) -> Graph:
        """The parsed project. A broken model outside the core leaves the last good parse in use."""
        last_good = self.home / "parsed" / f"core-{self._digest(CORE)}"
        if not (self._cache / "graph.json").exists():
            try:
                self._ask(self._request())
                last_good.write_text(self._fingerprint)
            except Problem as problem:
                if not last_good.exists():
                    raise
                self.parse_problem, self._fingerprint = problem, last_good.read_text()
        content = (self._cache / "graph.json").read_bytes()
        return Graph(msgspec.json.decode(content, type=list[Node]))

    def compile(self) -> int:
        """Render every model and test, and count them. Raises with the first that does not."""
        request = self._request(["compile", "--exclude", "resource_type:unit_test"])
        return len(self.warehouse.patiently(lambda: self._ask(request)))

    def build(self, nodes: Sequence[Node], **variables: Any) -> list[Result]:
        """Run just these models and tests, in one call. The caller holds the write lock."""
        selection = ["--select", *(f"fqn:{node.selector}" for node in nodes)]
        if {node.kind for node in nodes} == {"test"}:
            command = ["test", "--no-populate-cache"]
        else:
            command = ["build", "--exclude-resource-type", "unit_test"]
        args = [*command, *selection, "--indirect-selection", "empty"]
        request = self._request(args, **variables)
        return self.warehouse.patiently(lambda: self._ask(request))
