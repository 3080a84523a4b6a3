import os
import shutil

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.driver import ROOT

QUIET = (
    "--disable-gpu",
    "--disable-quic",
    "--no-first-run",
    "--disable-background-networking",
    "--disable-component-update",
)


@pytest.fixture
def checkout(pipeline):
    for name in ("dagster.yaml", "workspace.yaml"):
        shutil.copy(ROOT / name, pipeline.folder)
    return pipeline.folder


@pytest.fixture
def dagster_on_postgres(pipeline, postgres):
    (home := pipeline.folder / "instance").mkdir()
    shutil.copy(ROOT / "deploy/dagster.yaml", home)
    os.environ.update(
        DAGSTER_HOME=str(home),
        DAGSTER_POSTGRES_URL=postgres.create_database(),
        DAGSTER_LOGS=str(home / "logs"),
    )
    pipeline("notify")  # creates Dagster's tables before several processes want them


@pytest.fixture
def page(chromium):
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=chromium,
            args=[*QUIET, "--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page(viewport={"width": 1400, "height": 900})
        page.set_default_timeout(60_000)
        expect.set_options(timeout=60_000)
        yield page
        browser.close()
