"""`init`, `preview` and `doctor`."""

import os
import time
from contextlib import contextmanager
from datetime import UTC, datetime

import pytest

from orders_pipeline.core.days import LONG_AGO, utc_now
from orders_pipeline.core.errors import UsageError
from orders_pipeline.core.settings.model import Demo, shipped
from orders_pipeline.demo.orders import DemoShop
from orders_pipeline.demo.shop import Filters
from orders_pipeline.features.health.doctor import Doctor
from orders_pipeline.features.onboarding import scaffold
from tests.servers.shopify import sale
from tests.support.marks import slow
from tests.support.orders import D1, day_plus

NOON = f"{D1}T12:00:00"


@pytest.mark.parametrize("kind", ["orders_api", "rest", "woocommerce", "shopify"])
def test_init_writes_settings_that_load(pipeline, kind):
    pipeline("init", "--source", kind, "--timezone", "Europe/Berlin")
    assert (pipeline.settings.source.kind, pipeline.settings.timezone) == (kind, "Europe/Berlin")


@pytest.mark.parametrize("args", [("--source", "rest"), ("--dbt",)])
def test_init_overwrites_nothing(pipeline, args):
    pipeline("init", *args)
    pipeline("init", *args, expect=2)


def test_init_of_dbt_in_a_clone_does_not_advise_moving_our_own_project():
    with pytest.raises(UsageError, match="another folder"):
        scaffold.refuse_existing(shipped("dbt_project"))


def test_init_of_dbt_keeps_the_settings_and_copies_none_of_our_models(pipeline):
    (pipeline.folder / "orders.yaml").write_text("start_date: 2026-02-02")
    project = pipeline.add_to_dbt({})
    assert str(pipeline.settings.start_date) == "2026-02-02" and not list(project.rglob("*.sql"))
    assert pipeline.settings.dbt_project.resolve() == project


@pytest.mark.parametrize(
    "text", ['{"env": "dev"}', "env: dev\n...\n", "  env: dev\n", "dbt_project:\n"]
)
def test_init_never_breaks_the_settings_file(pipeline, text):
    (pipeline.folder / "orders.yaml").write_text(text)
    assert "dbt_project: dbt_project" in pipeline("init", "--dbt").out
    assert (pipeline.folder / "orders.yaml").read_text() == text


def test_no_run_starts_before_a_zone_is_chosen(pipeline):
    pipeline("init", "--source", "woocommerce")
    assert "timezone" in pipeline("run", expect=2).err


@pytest.mark.parametrize(("zone", "status"), [(None, 1), ("UTC", 1), ("America/New_York", 0)])
def test_preview_finds_the_shops_zone(pipeline, woocommerce, zone, status):
    woocommerce.add(1, NOON)
    pipeline("init", "--source", "woocommerce")
    pipeline.set(timezone=zone)
    shown = pipeline("preview", "--date", D1, expect=status).out
    assert ("timezone: America/New_York" in shown) == bool(status)


def test_preview_names_what_is_missing_or_wrong(pipeline, rest):
    rest.add(1, D1, "SENT")
    rest.add(2, D1, money={"cur": "eur", "total": "n/a", "vat": 1})
    pipeline.set(source__fields__shipping="postage")
    absent, unusable, unknown = pipeline("preview", "--date", D1, "--json", expect=1).json[
        "problems"
    ]
    assert "postage" in absent and "n/a" in unusable and "sent" in unknown


def test_preview_shows_the_amounts_of_one_page_and_writes_nothing(pipeline, rest):
    rest.add(1, D1, buyer={"id": 7}, via={"name": "app"}, refunds=[{"cents": 1}])
    assert "11.90" in pipeline("preview", "--date", D1).out
    assert len(rest.requests) == 1 and not pipeline.home.exists()


def test_preview_counts_the_orders_with_each_dimension_and_needs_none(pipeline, rest):
    rest.add(1, D1, via={"name": "app"})
    pipeline.set(source__fields__payment_method="via.name", source__fields__utm_source="nowhere")
    rows = [line.split() for line in pipeline("preview", "--date", D1).out.splitlines()]
    assert ["payment_method", "1", "app"] in rows and ["utm_source", "0"] in rows


def test_preview_names_what_a_shopify_app_may_not_read(pipeline, shopify):
    shopify.add(1, f"{NOON}Z", sale("Mug", 12))
    shopify.denied = {"customer"}
    pipeline.set(timezone="Europe/Paris")
    assert "customer" in str(pipeline("preview", "--date", D1, "--json").json["lost_checks"])


def test_doctor_fails_what_is_wrong_and_gives_each_an_action(pipeline, prepared, receivers):
    pipeline.set(
        source__secret_expires=day_plus(utc_now().date(), 1), source__client_secret="wrong"
    )
    result = pipeline("doctor", "--json", expect=1)
    assert result.failed_checks - {"disk"} == {"daemon", "source", "secret", "previous day"}
    assert all(result.checks[name]["action"] for name in result.failed_checks)


@pytest.mark.parametrize(
    "wrong", [{"pagerduty__routing_key": "w" * 32}, {"slack__token": "xoxb-revoked"}]
)
def test_doctor_tries_the_routes_and_tells_no_one(pipeline, prepared, receivers, wrong):
    pipeline.set(**wrong)
    assert "alerts" in pipeline("doctor", "--json", expect=1).failed_checks
    assert not receivers.messages and not receivers.events


def test_doctor_finds_a_warehouse_that_lacks_a_table(pipeline, published):
    pipeline.execute("drop table ops.progress")
    assert "orders restore" in pipeline("doctor", expect=1).out


def test_doctor_warns_of_shopifys_version_and_takes_no_costly_query_for_a_limit(
    pipeline, prepared, shopify
):
    shopify.denied = {"customer"}
    pipeline.set(source__api_version="2025-04")
    source = pipeline("doctor", "--json", expect=1).checks["source"]
    assert source["status"] == "warn" and "2026-04-01" in source["found"]


@slow
def test_a_check_that_hangs_holds_up_no_other(pipeline, prepared):
    @contextmanager
    def hanging(settings):
        time.sleep(30)
        yield

    with pipeline.instance() as instance:
        findings = Doctor(instance, pipeline.settings, hanging, utc_now()).examine(timeout=3)
    statuses = {finding.check: finding.status for finding in findings}
    assert (statuses["source"], statuses["lake"]) == ("fail", "ok")


@slow
def test_the_demo_says_so_and_keeps_to_its_own_home(pipeline):
    pipeline.use_no_source()
    pipeline.set(demo__orders_per_day=20)
    assert "demo" in pipeline.run(D1).err
    assert [path.name for path in pipeline.home.iterdir()] == ["demo"] and pipeline.ids()


def test_demo_and_real_data_never_share_a_dagster_home(pipeline):
    (pipeline.folder / "dagster.yaml").write_text("telemetry: {enabled: false}")
    os.environ["DAGSTER_HOME"] = str(pipeline.folder)
    pipeline("status")
    pipeline.use_no_source()
    assert "DAGSTER_HOME" in pipeline("run", expect=2).err


def test_the_demo_can_be_previewed(pipeline):
    pipeline.use_no_source()
    pipeline.set(demo__orders_per_day=20, source__timeout_seconds=5)
    assert pipeline("preview", "--json").json["orders"][0]["channel"]


def test_the_demo_shows_that_it_has_older_orders_without_making_them_all():
    before = datetime(2026, 7, 1, tzinfo=UTC).timestamp()
    older = Filters(created_since=LONG_AGO.timestamp(), created_before=before)
    assert 0 < DemoShop(Demo(orders_per_day=1)).page(older, None, 1).total < 100
