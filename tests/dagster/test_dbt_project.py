"""A user's dbt project, with ours as its package."""

import os
import shutil

import dagster as dg
import pytest

from orders_pipeline.dbt import files, parsing
from tests.driver import D1, D2, D3, ROOT, order, orders

VALUE = "select customer_id, currency, sum(total - refunded) as net\nfrom {{ source('marts', 'fct_orders') }}\ngroup by 1, 2"
STG_ORDERS = "models/staging/stg_orders.sql"
RAW_ORDERS = "select * from {{ source('raw', 'orders') }}"


def specs(pipeline):
    return {
        spec.key.to_user_string(): spec for spec in pipeline.definitions.resolve_all_asset_specs()
    }


def check_results(result):
    return {
        (e.asset_key.to_user_string(), e.check_name): e.passed
        for e in result.get_asset_check_evaluations()
    }


def test_an_added_model_is_an_asset_and_its_failure_holds_up_nothing(pipeline):
    described = """models:
  - name: customer_value
    config: {meta: {dagster: {group: finance, owners: ["cfo@example.com"]}}}
    columns: [{name: net, data_type: decimal, data_tests: [not_null]}]"""
    pipeline.add_to_dbt(
        {"models/marts/customer_value.sql": VALUE, "models/marts/own.yml": described}
    )
    pipeline.shop.put([order("a", D1), order("b", D2), order("c", D3)])
    pipeline.run(D1)
    assert pipeline.rows("select * from marts.customer_value") == [("C7", "EUR", 10)]
    assert pipeline.green_days("marts/customer_value") == {D1}
    spec = specs(pipeline)["marts/customer_value"]
    assert [dep.asset_key.to_user_string() for dep in spec.deps] == ["marts/fct_orders"]
    assert (spec.group_name, spec.owners) == ("finance", ["cfo@example.com"])

    for day, broken in (
        (D2, VALUE.replace("total", "nope")),
        (D3, "select * from {{ ref('nope') }}"),
    ):
        pipeline.add_to_dbt({"models/marts/customer_value.sql": broken})
        told = pipeline.run(day, expect=1).err
        assert "at models" in told and "nope" in told and len(pipeline.exported(day)) == 1
    assert pipeline.green_days("marts/customer_value") == {D1}


def test_a_first_model_that_does_not_parse_turns_the_run_red_but_holds_up_nothing(pipeline):
    pipeline.add_to_dbt({})
    pipeline.run(D1)
    pipeline.add_to_dbt({"models/marts/new.sql": "select * from {{ ref('nope') }}"})
    assert "at models" in pipeline.run(D2, expect=1).err and pipeline.exported(D2) == []


def test_an_added_model_is_not_green_for_a_blocked_day(pipeline):
    pipeline.add_to_dbt({"models/marts/customer_value.sql": VALUE})
    pipeline.shop.put([order("a", D1), order("bad", D2, total="1.00")])
    pipeline.backfill(D1, D2, expect=1)
    assert not pipeline.materialize("marts/customer_value", days=[D1, D2]).success
    assert pipeline.green_days("marts/customer_value") == {D1}


@pytest.mark.parametrize("has_parsed_before", [True, False])
def test_a_misspelt_source_gives_dbts_error_and_no_asset_vanishes(pipeline, has_parsed_before):
    expected = set(specs(pipeline))
    if has_parsed_before:
        pipeline.add_to_dbt({STG_ORDERS: RAW_ORDERS})
        specs(pipeline)
    pipeline.add_to_dbt({STG_ORDERS: RAW_ORDERS.replace("'orders'", "'ordres'")})
    pipeline.shop.put(orders(2))
    told = pipeline.run(expect=1).err
    assert "at transform" in told and "source named 'raw.ordres' which was not found" in told
    assert set(specs(pipeline)) >= expected
    pipeline.add_to_dbt({STG_ORDERS: RAW_ORDERS})
    pipeline.run(D1, "--from-step", "transform")
    assert pipeline.report() == {(D1, "EUR"): (2, 20, 0)}


def test_a_test_on_staging_gates_though_it_reads_a_seed_and_our_macros_need_no_prefix(pipeline):
    described = """models:
  - name: int_orders_dedup
    data_tests:
      - holds: {name: is_modest, arguments: {condition: total < 100}}
      - unique_in_batch: {name: one_per_customer, arguments: {key: [customer_id]}}"""
    banned = """select _batch_id, order_id from {{ ref('int_orders_dedup') }}
        where {{ in_this_run() }} and order_id in (select order_id from {{ ref('banned') }})"""
    pipeline.add_to_dbt(
        {
            "seeds/banned.csv": "order_id\nfraud\n",
            "tests/not_banned.sql": banned,
            "models/own.yml": described,
        }
    )
    pipeline.shop.put(
        [order("fraud", D1), order("big", D2, amounts=("500",), tax="1"), order("fine", D3)]
    )
    pipeline.backfill(D1, D3, expect=1)
    assert pipeline.ids() == ["fine"]
    reasons = dict(pipeline.rows("select batch_day::text, reasons from ops.batches"))
    assert (
        "not_banned" in reasons[D1]
        and "is_modest" in reasons[D2]
        and "totals_add_up" in reasons[D2]
    )


@pytest.mark.parametrize(
    ("config", "said", "published"),
    [
        ("", "meta: {gate: true}", ["a"]),
        ("{{ config(meta={'gate': true}) }}", "at quality", []),
        ("{{ config(meta={'gate': false}) }}", "test both", ["a"]),
    ],
)
def test_a_test_that_also_reads_the_marts_must_say_which_it_is(pipeline, config, said, published):
    both = """select _batch_id, order_id from {{ ref('stg_orders') }}
        where (select count(*) from {{ source('marts', 'fct_orders') }}) >= 0"""
    pipeline.add_to_dbt({"tests/both.sql": config + both})
    pipeline.shop.put([order("a")])
    assert said in pipeline.run(expect=1).err and pipeline.ids() == published


def test_every_test_has_a_check_of_its_own_whatever_its_name(pipeline):
    def holds(name, condition):
        return f"      - holds: {{name: {name}, arguments: {{condition: {condition}}}, config: {{severity: warn}}}}\n"

    described = (
        "models:\n  - name: stg_orders\n    data_tests:\n"
        + holds("has-a-hyphen", "total < 0")
        + holds("twice", "total > 0")
        + holds("row_count", "total < 0")
        + "  - name: stg_order_lines\n    data_tests:\n"
        + holds("twice", "amount < 0")
    )
    pipeline.add_to_dbt({"models/own.yml": described})
    pipeline.shop.put(orders(2))
    results = check_results(
        pipeline.materialize(job=pipeline.definitions.resolve_job_def("orders_chain"))
    )
    on_orders = {
        name: passed for (asset, name), passed in results.items() if asset == "staging/stg_orders"
    }
    (on_lines,) = (
        passed for (asset, _), passed in results.items() if asset == "staging/stg_order_lines"
    )
    assert on_orders.pop("has_a_hyphen") is on_orders.pop("row_count_2") is on_lines is False
    assert list(on_orders.values()) == [True] and results["ops/quality_gate", "row_count"]


def test_a_test_on_the_facts_is_their_check_and_runs_after_the_load(pipeline):
    pipeline.add_to_dbt(
        {"tests/few.sql": "select * from {{ source('marts', 'fct_orders') }} where total > 99"}
    )
    pipeline.shop.put([order("big", amounts=("100",))])
    result = pipeline.materialize(job=pipeline.definitions.resolve_job_def("orders_chain"))
    assert not result.success and check_results(result)["marts/fct_orders", "few"] is False
    assert pipeline.exported(D1) == [("big",)]


def test_a_changed_environment_variable_reaches_the_model_that_reads_it(pipeline):
    pipeline.add_to_dbt(
        {
            "models/marts/said.sql": "{{ config(alias=env_var('WORD')) }} select '{{ env_var('WORD') }}' as word"
        }
    )
    for word in ("first", "second"):
        os.environ["WORD"] = word
        assert specs(pipeline)["marts/said"].metadata["dagster/table_name"].endswith(word)
    pipeline.add_to_dbt(
        {STG_ORDERS: RAW_ORDERS.replace("*", "* replace ('{{ env_var('WORD') }}' as name)")}
    )
    (pipeline.folder / "dbt_project/models/marts/said.sql").unlink()
    pipeline.shop.put([order("a")])
    for word in ("first", "second"):
        os.environ["WORD"] = word
        pipeline.run()
        assert pipeline.value("select name from marts.dim_customers") == word


def test_a_column_added_in_staging_is_refused_until_it_is_declared(pipeline):
    pipeline.add_to_dbt({STG_ORDERS: RAW_ORDERS.replace("*", "*, total * 2 as doubled")})
    pipeline.shop.put([order("a")])
    assert "has the column doubled, which would not reach the facts" in pipeline.run(expect=1).err
    pipeline.set(source__extra_fields={"doubled": {"type": "decimal"}})
    pipeline.add_to_dbt({STG_ORDERS: RAW_ORDERS.replace("*", "* replace (total * 2 as doubled)")})
    pipeline.run()
    assert pipeline.value("select doubled from marts.fct_orders") == 20


def test_a_model_named_like_ours_shows_only_its_own_columns(pipeline):
    pipeline.add_to_dbt(
        {"models/staging/stg_order_refunds.sql": "select order_id from {{ ref('stg_orders') }}"}
    )
    found = specs(pipeline)
    assert "dagster/column_schema" not in found["staging/stg_order_refunds"].metadata
    assert len(found["staging/stg_orders"].metadata["dagster/column_schema"].columns) > 20


def test_init_keeps_the_settings_and_deps_installs_a_package(pipeline, capfd):
    (pipeline.folder / "orders.yaml").write_text("start_date: 2026-02-02")
    (package := pipeline.folder / "helpers/macros").mkdir(parents=True)
    (package.parent / "dbt_project.yml").write_text("name: helpers\nconfig-version: 2")
    (package / "answer.sql").write_text("{% macro answer() %}42{% endmacro %}")
    project = pipeline.add_to_dbt(
        {
            "packages.yml": "packages: [{local: ../helpers}]",
            "models/marts/a.sql": "select {{ helpers.answer() }} as n",
        }
    )
    assert str(pipeline.settings.start_date) == "2026-02-02" and not list(
        project.rglob("stg_orders.sql")
    )
    pipeline("dbt", "deps")
    before = set(project.rglob("*"))
    pipeline.run()
    assert pipeline.value("select n from marts.a") == 42
    pipeline("dbt", "test", "--select", "test_type:unit", "--vars", "{anything: 1}")
    assert "PASS=6" in capfd.readouterr().out and set(project.rglob("*")) == before
    assert "exists already" in pipeline("init", "--dbt", expect=2).err


def test_an_upgrade_of_the_package_reaches_a_users_project(pipeline, monkeypatch):
    pipeline.add_to_dbt({})
    checks = pipeline.definitions.resolve_asset_graph().asset_check_keys
    newer = shutil.copytree(ROOT / "dbt_project", pipeline.folder / "newer")
    (newer / "tests/brand_new.sql").write_text("select * from {{ ref('stg_orders') }} where false")
    for module in (files, parsing):
        monkeypatch.setattr(module, "shipped", lambda name: newer)
    added = pipeline.definitions.resolve_asset_graph().asset_check_keys - checks
    assert added == {dg.AssetCheckKey(dg.AssetKey(["staging", "stg_orders"]), "brand_new")}


def test_a_teams_own_files_and_defaults_do_not_turn_the_gate_off(pipeline):
    project = pipeline.add_to_dbt(
        {"analyses/totals_add_up.sql": "select 1", "models/logs/page_views.sql": "select 1 as one"}
    )
    with (project / "dbt_project.yml").open("a") as file:
        file.write("\ndata_tests:\n  +severity: warn\n")
    pipeline.shop.put([order("bad", total="1.00")])
    assert "totals_add_up" in pipeline.run(expect=1).err and pipeline.states() == {D1: "blocked"}
    assert "marts/page_views" in specs(pipeline)
    assert pipeline.materialize("marts/page_views").success  # it does not read the blocked day


def test_a_gate_test_that_dbt_would_skip_does_not_pass(pipeline):
    test = "select _batch_id from {{ ref('int_orders_dedup') }}, {{ ref('renamed') }}"
    pipeline.add_to_dbt({"tests/not_banned.sql": test})
    assert "not_banned reads a model or source that is missing" in pipeline.run(expect=1).err


def test_a_name_that_the_pipeline_needs_is_refused_with_the_cause(pipeline):
    project = pipeline.add_to_dbt({"models/marts/fct_orders.sql": "select 1 as one"})
    assert "fct_orders.sql would replace marts.fct_orders" in pipeline.run(expect=1).err
    with (project / "dbt_project.yml").open("a") as file:
        file.write("\nvars: {days: 30}\n")
    assert "sets the variable `days`" in pipeline.run(expect=1).err


@pytest.mark.parametrize(
    "text", ['{"env": "dev"}', "env: dev\n...\n", "  env: dev\n", "dbt_project:\n"]
)
def test_init_never_breaks_the_settings_file(pipeline, text):
    (pipeline.folder / "orders.yaml").write_text(text)
    assert "set `dbt_project: dbt_project`" in pipeline("init", "--dbt").out
    assert (pipeline.folder / "orders.yaml").read_text() == text
