"""Write a commented settings file, or start a dbt project for a team's own models."""

import shutil
from pathlib import Path

import yaml

from orders_pipeline.core.errors import UsageError
from orders_pipeline.core.settings.load import parse_settings
from orders_pipeline.core.settings.model import shipped
from orders_pipeline.core.settings.values import CHOOSE_ZONE

TEMPLATES = Path(__file__).with_name("templates")
DBT_PROJECT = Path("dbt_project")
DBT_SETTING = f"dbt_project: {DBT_PROJECT}"


def refuse_existing(path: Path) -> None:
    if path.resolve() == shipped("dbt_project").resolve():
        raise UsageError(f"{path} here is the pipeline's own; start yours in another folder")
    if path.exists():
        raise UsageError(f"{path} exists already; move it away first")


def write_settings(path: Path, kind: str, zone: str | None) -> None:
    text = "\n".join((TEMPLATES / f"{name}.yaml").read_text() for name in (kind, "common"))
    if zone:
        text = text.replace(CHOOSE_ZONE, parse_settings({"timezone": zone}).timezone)
    path.write_text(text)


def start_dbt_project(settings_file: Path) -> bool:
    """Write the project, and return whether it could also be named in the settings file."""
    # As bytes, so that whatever else the file holds stays as it was saved.
    text = settings_file.read_bytes() if settings_file.exists() else b""
    before = _settings_in(text)
    if before and before.get("dbt_project"):
        raise UsageError(f"{settings_file} sets dbt_project already")
    shutil.copytree(TEMPLATES / "dbt_project", DBT_PROJECT)
    longer = text + f"\n{DBT_SETTING}\n".encode()
    if before is None or "dbt_project" in before:
        return False
    if _settings_in(longer) != before | {"dbt_project": str(DBT_PROJECT)}:
        return False
    settings_file.write_bytes(longer)
    return True


def _settings_in(text: bytes) -> dict[str, object] | None:
    try:
        document = yaml.safe_load(text) or {}
    except yaml.YAMLError:
        return None
    return document if isinstance(document, dict) else None
