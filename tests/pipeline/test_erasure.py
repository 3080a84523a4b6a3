"""Erasure, checked by a search of the test's own."""

import duckdb
import pytest
import zstandard

from orders_pipeline.operations.erase import files
from tests.driver import D1, D2, D3, both_engines, every_engine, order

ANN = {"customer_id": "K-4711", "email": "Ann.Quill@Example.com", "name": "Ann Quill"}
TRACES = ("quill", "k-4711", "12 nib lane")
ERASE = ("erase", "--email", "ANN.QUILL@example.com", "--reason", "ticket 12")


def stock(pipeline):
    address = {"ship_to": {"street": "12 Nib Lane"}}
    guest = {"customer_id": None, "email": "ann.quill@example.com", "name": "A. Quill"}
    gift = order("gift", D1, link="/thanks?to=ann.quill%40example.com")
    gift["customer"] = {"customer_id": None, "email": None, "name": "Bob"}
    gift["lines"][0]["name"] = "Card for Ann.Quill@example.com"
    pipeline.shop.put(
        [
            order("a", D1, customer=ANN, **address),
            order("guest", D2, customer=guest, **address),
            order("unusable", D2, customer=ANN, total="much", **address),
            gift,
            order("other", D2),
        ]
    )
    pipeline.backfill(D1, D2)


def places_with(pipeline, traces=TRACES):
    texts = {}
    for schema, table in pipeline.rows(
        """select table_schema, table_name from information_schema.tables
        where table_schema in ('raw', 'staging', 'marts', 'ops', 'audit', 'reporting')"""
    ):
        texts[f"{schema}.{table}"] = str(pipeline.rows(f'select * from "{schema}".{table}'))
    lake = pipeline.lake
    for key in (
        key for area in ("raw", "staged", "exports", "ledger", "scratch") for key in lake.keys(area)
    ):
        content = lake.read(key)
        if key.endswith(".zst"):
            content = (
                zstandard.ZstdDecompressor().stream_reader(content, read_across_frames=True).read()
            )
        if key.endswith(".parquet"):
            (file := pipeline.folder / "searched.parquet").write_bytes(content)
            with duckdb.connect() as db:
                content = db.execute(f"from '{file}'").fetchall()
        texts[key] = str(content)
    return {place for place, text in texts.items() if any(t in text.lower() for t in traces)}


@every_engine
def test_a_person_stays_erased_and_the_money_stays(pipeline, engine):
    """Redshift's lake is on S3, and the others' in a folder."""
    stock(pipeline)
    truth = {(D1, "EUR"): (2, 20, 0), (D2, "EUR"): (2, 20, 0)}
    before = places_with(pipeline)
    assert {"raw.orders", "marts.dim_customers"} < before
    assert "from 3 order(s)" in pipeline(*ERASE, expect=1).out
    assert places_with(pipeline) == before

    assert "nothing of the person is left" in pipeline(*ERASE, "--yes").out
    assert not places_with(pipeline) and pipeline.report() == truth
    assert places_with(pipeline, ["ticket 12"]) and places_with(pipeline, ["bob"])
    assert ("Card for [erased]",) in pipeline.rows("select name from marts.fct_order_lines")
    pipeline("verify", "--date", D2)

    pipeline.run(D1, "--from-step", "stage")
    pipeline.shop.put([order("later", D3, customer=ANN | {"email": "quill@elsewhere.example"})])
    pipeline.backfill(D2, D3)
    pipeline("reconcile", "--from", D1, "--to", D1, "--deep")
    assert not places_with(pipeline)
    pipeline.lose_warehouse()
    pipeline("restore")
    assert not places_with(pipeline) and pipeline.report() == truth | {(D3, "EUR"): (1, 10, 0)}
    assert pipeline.rows("select email from marts.dim_customers") == [("c7@example.com",)]


@both_engines
def test_an_address_is_found_in_any_case_of_any_script_and_a_similar_one_stays(pipeline, engine):
    written = ["İPEK.ÜΣ@Quill.example", "ipek.üς@quill.example", "İpek.Üσ@QUİLL.example"]
    hers = [
        order(n, D1, customer={"customer_id": f"K{n}", "email": email})
        for n, email in enumerate(written[:2])
    ]
    other = order("other", D1, customer={"customer_id": "K9", "email": "spek.öz@quall.example"})
    other["lines"][0]["name"] = f"Card for {written[2]}"
    pipeline.shop.put([*hers, other])
    pipeline.run(D1)
    said = pipeline("erase", "--email", written[0], "--reason", "ticket 12", "--yes").out
    assert "from 2 order(s)" in said and "nothing of the person is left" in said
    assert not places_with(pipeline, ["@qui"])
    assert ("Card for [erased]",) in pipeline.rows("select name from marts.fct_order_lines")
    assert pipeline.rows("select email from marts.dim_customers") == [("spek.öz@quall.example",)]


def test_an_erasure_that_was_cut_short_is_finished_by_the_same_command(pipeline, monkeypatch):
    stock(pipeline)
    by_id = ("erase", "--customer", "K-4711", "--reason", "ticket 12", "--yes")

    def killed(*args):
        raise SystemExit

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(files, "erase_raw", killed)
        pipeline(*by_id)
    assert places_with(pipeline)
    pipeline(*by_id)
    assert not places_with(pipeline)
    pipeline("verify", "--date", D2)


def test_a_second_attempt_finds_an_address_that_only_the_first_could_learn(pipeline, monkeypatch):
    gift = order("ord-2002", D2, note="gift for ann.quill@example.com")
    pipeline.shop.put([order("ord-1001", D1, customer=ANN), gift])
    pipeline.backfill(D1, D2)
    by_id, real = ("erase", "--customer", "K-4711", "--reason", "t", "--yes"), files._filtered

    def killed_on_the_second_day(lake, raw, *args):
        if str(raw.day) == D2:
            raise SystemExit
        return real(lake, raw, *args)

    with monkeypatch.context() as patch, pytest.raises(SystemExit):
        patch.setattr(files, "_filtered", killed_on_the_second_day)
        pipeline(*by_id)
    pipeline(*by_id)
    assert not places_with(pipeline)


def test_a_copy_in_a_teams_own_table_fails_the_proof(pipeline):
    stock(pipeline)
    pipeline.execute("create table marts.mailing as select email from marts.dim_customers")
    assert "can still be found in: marts.mailing" in pipeline(*ERASE, "--yes", expect=1).err
    refused = pipeline(*ERASE[:3], "--reason", f"asked by {ANN['email']}", "--yes", expect=2)
    assert "must not name the person" in refused.err


def test_personal_data_can_be_left_out_from_the_start(pipeline):
    pipeline.set(privacy__personal_data="none")
    stock(pipeline)
    assert not places_with(pipeline, ["ann quill", "nib lane", "c7@example.com", "zoë"])
    assert "only --customer finds them" in pipeline(*ERASE, "--yes", expect=1).err
    assert (
        pipeline.value("select customer_id from marts.fct_orders where order_id = 'a'") == "K-4711"
    )


@both_engines
def test_a_customer_whom_the_shop_anonymised_leaves(pipeline):
    pipeline.shop.put([order("a", D1, customer=ANN), order("other", D1)])
    pipeline.run(D1)
    pipeline.shop.put([order("a", D1, f"{D2}T08:00:00Z", customer=None)])
    pipeline.run(D2)
    assert pipeline.rows("select customer_id from marts.dim_customers") == [("C7",)]
