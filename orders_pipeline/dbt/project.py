"""The dbt project as the pipeline uses it: its profile, its parse, and calls to it."""

import argparse
import json
import os
import subprocess
import sys
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import Any

import msgspec
import yaml

from orders_pipeline.core import rules
from orders_pipeline.core.errors import Cause, Problem
from orders_pipeline.core.money import decimal_places_of
from orders_pipeline.core.settings import Settings
from orders_pipeline.core.settings.model import MAIN
from orders_pipeline.dbt import process, spanning
from orders_pipeline.dbt.details import closed_dimensions, details
from orders_pipeline.dbt.graph import Graph, Node
from orders_pipeline.dbt.parsing import Parse, ParseCache
from orders_pipeline.dbt.results import Result, problem_from
from orders_pipeline.storage.warehouse import Warehouse, open_warehouse

QUIET = ("--log-level", "none", "--log-level-file", "info", "--no-use-colors", "--no-write-json")
# These change the user's own folder, and read neither models nor variables.
ON_THE_FOLDER = ("deps", "clean")


def build_command(nodes: Sequence[Node]) -> list[str]:
    """Return dbt's arguments for running just these models and tests."""
    only_tests = all(node.kind == "test" for node in nodes)
    command = ["test" if only_tests else "build", "--exclude-resource-type", "unit_test"]
    # These drop nothing, so dbt need not know what depends on what.
    if all(node.config.materialized in ("test", "incremental") for node in nodes):
        command.append("--no-populate-cache")
    return [*command, *_selecting(nodes)]


def _selecting(nodes: Sequence[Node]) -> list[str]:
    return ["--indirect-selection", "empty", "--select", " ".join(node.selector for node in nodes)]


class Project:
    """Parse a shop's dbt project, and run its nodes.

    A project that does not parse still has a graph: the last that did, else the package's. So
    assets never vanish from the UI, and a broken added model holds up no load.
    """

    def __init__(
        self, settings: Settings, while_parsing: Callable[[], object] = lambda: None
    ) -> None:
        """`while_parsing` is work to do in the seconds for which dbt parses, if it has to."""
        self.settings, self._while_parsing = settings, while_parsing
        self.home = (
            settings.data_dir / "dbt" / ("" if settings.shop == MAIN else f"shop-{settings.shop}")
        )
        self._warehouse = open_warehouse(settings)
        database = self._warehouse.dbt_target().get("dbname")
        self._cache = ParseCache(settings, (settings.engine, database, self.variables()))
        self._parse: Parse | None = None
        self._parse_problem: Problem | None = None
        self._core_is_sound = True

    @property
    def parse(self) -> Parse:
        if not self._parse:
            try:
                self._parse = self._cache.current(self._run_parse)
            except Problem as problem:
                self._parse, self._core_is_sound = self._cache.fallback(self._run_parse)
                self._parse_problem = problem
        return self._parse

    @property
    def graph(self) -> Graph:
        return self.parse.graph

    @property
    def core_digest(self) -> str:
        return self._cache.core_digest(self.graph)

    @property
    def problem(self) -> Problem | None:
        """Return what the project's owner has to mend, if anything."""
        undecided = ", ".join(test.name for test in self.graph.undecided_tests)
        if self._parse_problem or not undecided:
            return self._parse_problem or spanning.problem_of(self.settings, self.graph)
        return Problem(
            Cause.DBT,
            f"the test {undecided} reads both staging and the marts; give it the config "
            "meta: {gate: true} to run before the load, or meta: {gate: false} to run after it",
        )

    def variables(self, **of_this_run: Any) -> str:
        schemas = {f"{role}_schema": name for role, name in self.settings.schemas}
        shop = {
            "source_has_lines": self.settings.source.has_lines,
            "orders_shop": self.settings.shop,
            "orders_timezone": self.settings.timezone,
            "orders_details": details(self.settings),
            "orders_closed_dimensions": closed_dimensions(self.settings),
            "orders_reporting_currency": self.settings.reporting.currency or "",
            "orders_reporting_places": decimal_places_of(self.settings.reporting.currency),
        }
        if self.settings.is_one_of_several:
            shop["orders_shared_schemas"] = spanning.shared_schemas(self.settings)
        return json.dumps(schemas | shop | rules.DBT_VARIABLES | of_this_run, default=str)

    def profiles_dir(self) -> Path:
        target = self._warehouse.dbt_target() | {"schema": self.settings.schemas.marts}
        profile = json.dumps({"orders": {"target": "main", "outputs": {"main": target}}})
        self.settings.make_folder(self.home)
        path = self.home / "profiles.yml"
        if not path.exists() or path.read_text() != profile:
            process.write_whole(path, profile.encode())
        return self.home

    def _environment(self, project_dir: Path, warehouse: Warehouse | None) -> dict[str, str]:
        """Return dbt's environment, in which it writes only under the home.

        It gets a login only if it is to connect, which is when a warehouse is given.
        """
        return {
            **os.environ,
            **(warehouse.dbt_variables() if warehouse else {}),
            **process.NO_TELEMETRY,
            "DBT_PROJECT_DIR": str(project_dir),
            "DBT_PROFILES_DIR": str(self.profiles_dir()),
            "DBT_PROFILE": "orders",
            "DBT_TARGET": "main",
            "DBT_TARGET_PATH": str(self.home / "target"),
            "DBT_LOG_PATH": str(self.home / "logs"),
        }

    def _request(self, parse: Parse, args: list[str], warehouse: Warehouse | None) -> Any:
        return {
            "folder": str(parse.folder),
            "adapter": self.settings.engine,
            "args": args,
            "environment": self._environment(parse.project_dir, warehouse),
        }

    def _ask(self, parse: Parse, args: list[str], warehouse: Warehouse | None) -> list[Result]:
        reply = process.ask(self._request(parse, [*args, *QUIET], warehouse))
        if "error" in reply and warehouse:
            raise problem_from(warehouse, reply["error"], reply["sqlstate"])
        if "error" in reply:
            raise Problem(Cause.DBT, " ".join(reply["error"].split()))
        return msgspec.convert(reply["results"], list[Result])

    def _run_parse(self, parse: Parse) -> None:
        with ThreadPoolExecutor(1) as pool:
            pool.submit(self._while_parsing)
            self._ask(parse, ["parse", "--no-partial-parse", "--vars", self.variables()], None)

    def warm_up(self) -> None:
        """Have the worker load dbt and fill its caches, while this process does other things."""
        first_model = self.graph.tagged("transform")[0]
        rehearsal = ["compile", "--no-populate-cache", "--no-introspect"]
        args = [*rehearsal, *_selecting([first_model]), "--vars", self.variables(), *QUIET]
        process.ask(self._request(self.parse, args, None), wait=False)

    def build(self, warehouse: Warehouse, nodes: Sequence[Node], **variables: Any) -> list[Result]:
        """Run these nodes in one call to the worker. The caller holds the write lock."""
        return self._call(warehouse, build_command(nodes), nodes, variables)

    def compiled(
        self, warehouse: Warehouse, nodes: Sequence[Node], **variables: Any
    ) -> list[Result]:
        """Return the SQL of these nodes, without running it."""
        command = ["compile", "--no-populate-cache", *_selecting(nodes)]
        return self._call(warehouse, command, nodes, variables)

    def _call(
        self,
        warehouse: Warehouse,
        command: list[str],
        nodes: Sequence[Node],
        variables: dict[str, Any],
    ) -> list[Result]:
        parse = self.parse
        if self._parse_problem and not self._core_is_sound:
            raise self._parse_problem
        args = [*command, "--vars", self.variables(**variables)]
        results = warehouse.patiently(lambda: self._ask(parse, args, warehouse))
        asked = [result for result in results if result.unique_id in {node.id for node in nodes}]
        for result in asked:
            if result.status == "error":
                raise problem_from(warehouse, result.message or result.unique_id, result.sqlstate)
        return asked

    def compile(self, warehouse: Warehouse) -> int:
        """Render every model and test, and count them. Raise for the first that fails."""
        if problem := self.problem:
            raise problem
        args = ["compile", "--exclude", "resource_type:unit_test", "--vars", self.variables()]
        return len(warehouse.patiently(lambda: self._ask(self.parse, args, warehouse)))

    def by_hand(self, args: Sequence[str], warehouse: Warehouse | None) -> int:
        """Run dbt's own command line on the terminal. The user's --vars join ours."""
        parser = argparse.ArgumentParser(add_help=False, allow_abbrev=False)
        parser.add_argument("--vars", type=yaml.safe_load, default={})
        given, rest = parser.parse_known_args(args)
        line = [sys.executable, "-P", "-m", "dbt.cli.main", *rest]
        line += ["--vars", self.variables(**given.vars)]
        if args[0] in ON_THE_FOLDER:
            folder = self.settings.dbt_project.expanduser().resolve()
        else:
            folder = self._cache.laid_out().project_dir
        environment = self._environment(folder, warehouse) | {"PYTHONWARNINGS": "ignore"}
        return subprocess.call(line, env=environment)
