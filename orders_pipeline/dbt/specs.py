"""The specs of the project's nodes, kept beside its parse: dagster-dbt takes 1.3 s to import."""

import pickle
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import dagster as dg

from orders_pipeline.dbt.parsing import digest
from orders_pipeline.dbt.process import write_whole
from orders_pipeline.dbt.project import Project

ASSET_FIELDS = (
    *("key", "description", "metadata", "group_name", "code_version", "owners", "tags"),
    "automation_condition",
)
CHECK_FIELDS = ("name", "description", "blocking", "metadata")


@dataclass(frozen=True)
class DbtSpecs:
    """Each by the id of its node."""

    assets: dict[str, dg.AssetSpec]
    checks: dict[str, dg.AssetCheckSpec]


def dbt_specs(project: Project, partitions: dg.PartitionsDefinition) -> DbtSpecs:
    settings = project.settings
    code = [path.read_bytes() for path in sorted(Path(__file__).parent.glob("*.py"))]
    shown = (settings.dagster, settings.owners, settings.checks)
    path = project.parse.folder / f"specs-{digest(dg.__version__, code, shown)}.pickle"
    if not path.exists():
        write_whole(path, pickle.dumps(_translate(project, partitions)))
    assets, checks = pickle.loads(path.read_bytes())
    return DbtSpecs(
        {id_: dg.AssetSpec(**given, partitions_def=partitions) for id_, given in assets.items()},
        {
            id_: dg.AssetCheckSpec(**given, partitions_def=partitions)
            for id_, given in checks.items()
        },
    )


def _translate(project: Project, partitions: dg.PartitionsDefinition) -> tuple[Any, Any]:
    """Each spec as its arguments, since a spec itself cannot be unpickled."""
    from orders_pipeline.dbt.translator import Translator

    translator = Translator(project, partitions)
    assets = {
        id_: {name: getattr(spec, name) for name in ASSET_FIELDS}
        | {"deps": [dep.asset_key for dep in spec.deps]}
        for id_, spec in translator.asset_specs().items()
    }
    tests = [*project.graph.tests("quality"), *project.graph.tests("models")]
    checks = {
        test.id: {name: getattr(spec, name) for name in CHECK_FIELDS}
        | {"asset": spec.asset_key, "additional_deps": [d.asset_key for d in spec.additional_deps]}
        for test, spec in zip(tests, map(translator.check_of, tests), strict=True)
    }
    return assets, checks
