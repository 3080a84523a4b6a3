"""The import paths that users' own files name."""

import pkgutil
import re
from importlib.metadata import distribution

import dagster as dg

from tests.support.home import ROOT

PUBLIC = {
    "orders_pipeline.component.OrdersPipeline": lambda found: issubclass(found, dg.Component),
    "orders_pipeline.definitions.defs": lambda found: isinstance(found(), dg.Definitions),
    "orders_pipeline.local.storage.HomeInstance": lambda found: issubclass(
        found, dg.DagsterInstance
    ),
    "orders_pipeline.location.defs": lambda found: isinstance(found(), dg.Definitions),
}


def test_each_path_imports_as_what_dagster_expects_there(frozen):
    entry_points = distribution("orders-pipeline").entry_points
    frozen(
        "imports",
        [
            *(path for path, fits in PUBLIC.items() if fits(pkgutil.resolve_name(path))),
            *sorted(f"entry point {e.group}: {e.name}" for e in entry_points if e.load()),
        ],
    )


def test_the_docs_and_the_shipped_files_name_no_other_path():
    files = [
        *ROOT.glob("*.md"),
        *ROOT.glob("*.yaml"),
        *ROOT.glob("docs/*.md"),
        *ROOT.glob("deploy/*"),
    ]
    named = {
        n for file in files for n in re.findall(r"orders_pipeline(?:\.\w+)+", file.read_text())
    }
    assert named and named <= {*PUBLIC, *(path.rpartition(".")[0] for path in PUBLIC)}
