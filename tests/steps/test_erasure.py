"""A person is erased from every store, stays so, and takes no money along."""

from unittest import mock

import pytest

from orders_pipeline.operations.erase import files
from tests.support.erasure import ANN, SALES, places_with, stock
from tests.support.orders import D1, D2, D3, order
from tests.support.steps import Steps


@pytest.fixture(scope="module")
def before_and_after(setting_up, prepared_home, save):
    with setting_up() as pipeline:
        prepared_home("duckdb").copy_data_to(pipeline)
        stock(pipeline)
        Steps().run(D1, D2)
        before = save(pipeline)
        assert Steps().erase("ANN.QUILL@example.com") == (["a", "guest", "unusable"], [])
        return before, save(pipeline)


@pytest.fixture
def stocked(pipeline, steps, before_and_after):
    before_and_after[0].copy_to(pipeline)


@pytest.fixture
def erased(pipeline, steps, before_and_after):
    before_and_after[1].copy_to(pipeline)


def test_the_search_finds_her_in_each_kind_of_store_beforehand(pipeline, stocked):
    kinds = {place.replace("/", ".").split(".")[0] for place in places_with(pipeline)}
    assert kinds >= {'"raw"', '"marts"', "raw", "staged", "exports"}


def test_nothing_of_her_is_left(pipeline, erased):
    assert not places_with(pipeline)


def test_the_money_stays_and_the_ledger_agrees(pipeline, steps, erased):
    assert pipeline.report() == SALES and steps.damage() == {}


def test_the_order_that_only_mentions_her_keeps_the_rest(pipeline, erased):
    assert ("Card for [erased]",) in pipeline.rows("select name from marts.fct_order_lines")
    assert places_with(pipeline, ["bob"])


@pytest.mark.parametrize("start", ["extract", "stage"])
def test_no_run_brings_her_back(pipeline, steps, erased, start):
    steps.run(D1, D2, start=start)
    assert not places_with(pipeline)


def test_a_new_order_of_her_account_is_a_guests(pipeline, steps, erased):
    pipeline.shop.put([order("later", D3, customer=ANN | {"email": "quill@elsewhere.example"})])
    steps.load(D3)
    assert "later" in pipeline.ids() and not places_with(pipeline)


def test_the_source_that_still_has_her_does_not_differ(steps, erased):
    assert steps.agrees(D1)


def test_no_restore_brings_her_back(pipeline, steps, erased):
    pipeline.lose_warehouse()
    steps.restore()
    assert not places_with(pipeline) and pipeline.report() == SALES


def test_an_erasure_that_was_cut_short_is_finished_by_another(pipeline, steps, stocked):
    with mock.patch.object(files, "erase_raw", side_effect=SystemExit), pytest.raises(SystemExit):
        steps.erase(customer="K-4711")
    assert places_with(pipeline)
    steps.erase(customer="K-4711")
    assert not places_with(pipeline) and steps.damage() == {}


def test_a_second_attempt_finds_an_address_that_only_the_first_could_learn(pipeline, steps):
    def killed_on_the_second_day(lake, raw, *args):
        if str(raw.day) == D2:
            raise SystemExit
        return real(lake, raw, *args)

    gift = order("ord-2002", D2, note="gift for ann.quill@example.com")
    pipeline.shop.put([order("ord-1001", D1, customer=ANN), gift])
    steps.load(D1, D2)
    real = files._filtered
    with mock.patch.object(files, "_filtered", killed_on_the_second_day), pytest.raises(SystemExit):
        steps.erase(customer="K-4711")
    steps.erase(customer="K-4711")
    assert not places_with(pipeline)


def test_a_copy_in_a_teams_own_table_fails_the_proof(pipeline, steps, stocked):
    pipeline.execute("create table marts.mailing as select email from marts.dim_customers")
    assert steps.erase(ANN["email"])[1] == ["marts.mailing"]


def test_personal_data_can_be_left_out_from_the_start(pipeline, steps):
    pipeline.set(privacy__personal_data="none")
    stock(pipeline)
    steps.run(D1, D2)
    assert not places_with(pipeline, ["ann quill", "nib lane", "c7@example.com", "zoë"])
    assert pipeline.ids("marts.fct_orders where customer_id = 'K-4711'") == ["a"]
