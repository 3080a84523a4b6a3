"""The files that dbt is given: the user's project, with ours inside it as a package.

They are put together in the cache, so an upgrade reaches every project and needs no `dbt deps`.
"""

import os
import re
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import yaml

from orders_pipeline.errors import Cause, Problem
from orders_pipeline.settings.model import shipped

PACKAGE = "orders_pipeline"
NOT_SOURCE = {"target", "logs", "__pycache__", "venv", "node_modules"}
MACRO = re.compile(rb"{%-?\s*(macro|test)\s+(\w+)")
Files = dict[str, bytes]  # by path within the project


def read(folder: Path, but: Path | None = None) -> Files:
    files: Files = {}
    for parent, folders, names in os.walk(folder, followlinks=True):  # local packages are links
        here = Path(parent)
        folders[:] = [
            name
            for name in folders
            if name not in NOT_SOURCE
            and not name.startswith(".")
            and (here / name).resolve() not in (but, here.resolve(), *here.resolve().parents)
        ]
        for path in (here / name for name in names):
            if path.is_file() and (not path.name.startswith(".") or path.name == ".dbtignore"):
                files[path.relative_to(folder).as_posix()] = path.read_bytes()
    return dict(sorted(files.items()))


def write(files: Files, folder: Path) -> None:
    for name, content in files.items():
        (folder / name).parent.mkdir(parents=True, exist_ok=True)
        (folder / name).write_bytes(content)


def _yaml(name: str, content: bytes) -> dict[str, Any]:
    try:
        document = yaml.safe_load(content)
    except yaml.YAMLError as error:
        raise Problem(Cause.DBT, f"{name} is not YAML: {' '.join(str(error).split())}") from None
    return document if isinstance(document, dict) else {}


def with_package(own: Files) -> Files:
    """What the project defines itself takes the place of ours of the same name."""
    if "dbt_project.yml" not in own:
        raise Problem(Cause.DBT, "the folder that `dbt_project` names has no dbt_project.yml")
    config = _yaml("dbt_project.yml", own["dbt_project.yml"])
    if config.get("name") == PACKAGE:
        return own
    packages = config.get("packages-install-path", "dbt_packages")
    written = {name: content for name, content in own.items() if not name.startswith(packages)}
    package = _without_replaced(read(shipped("dbt_project")), written)
    macros = next(iter(config.get("macro-paths", ["macros"])))
    # dbt finds a package's macro only by a qualified name, so the project gets copies.
    own_macros = {found for content in written.values() for found in MACRO.findall(content)}
    unqualified = {
        f"{macros}/{PACKAGE}/{Path(name).name}": content
        for name, content in package.items()
        if (defined := set(MACRO.findall(content))) and not defined & own_macros
    }
    return own | unqualified | {f"{packages}/{PACKAGE}/{name}": c for name, c in package.items()}


def _without_replaced(package: Files, own: Files) -> Files:
    ours = {Path(name).stem for name, content in package.items() if _is_node(name, content)}
    replaced = {Path(name).stem for name, content in own.items() if _is_node(name, content)}
    described = set()
    for model in _described_models(own):
        if model.get("name") in ours:
            described.add(model["name"])
            replaced |= set(_test_names(model))  # the first release declared its tests here
    kept = {}
    for name, content in package.items():
        if name.endswith(".yml") and name != "dbt_project.yml":
            document = _yaml(name, content)
            for section, key, left_out in (
                ("models", "name", replaced | described),
                ("data_tests", "name", replaced),
                ("unit_tests", "model", replaced),
            ):
                document[section] = [e for e in document.get(section, []) if e[key] not in left_out]
            kept[name] = yaml.safe_dump({k: v for k, v in document.items() if v}).encode()
        elif not (_is_node(name, content) and Path(name).stem in replaced):
            kept[name] = content
    return kept


def _is_node(name: str, content: bytes) -> bool:
    return name.endswith(".sql") and not MACRO.search(content)


def _described_models(files: Files) -> Iterator[dict[str, Any]]:
    for name, content in files.items():
        models = _yaml(name, content).get("models") if name.endswith((".yml", ".yaml")) else None
        if isinstance(models, list):
            yield from (model for model in models if isinstance(model, dict))


def _test_names(model: dict[str, Any]) -> Iterator[str]:
    for test in model.get("data_tests") or model.get("tests") or []:
        for options in test.values() if isinstance(test, dict) else ():
            if isinstance(options, dict) and "name" in options:
                yield options["name"]
