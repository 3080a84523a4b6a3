"""The Redshift stand-in judges the engine, so it is tested on its own."""

import io
import json
from contextlib import closing
from datetime import UTC, datetime
from decimal import Decimal
from urllib.parse import urlsplit

import psycopg2
import pyarrow as pa
import pyarrow.parquet as pq
import pytest
import redshift_connector

from tests.servers.redshift import dialect

pytestmark = pytest.mark.slow
NOON = datetime(2026, 3, 1, 12, tzinfo=UTC)
ORDERS = pa.table(
    {
        "a": [1, 2, 3],
        "b": ['é,"\n', "", None],
        "c": pa.array([Decimal("1.25")] * 3, pa.decimal128(18, 2)),
        "d": pa.array([NOON] * 3, pa.timestamp("us", "UTC")),
    }
)
PARQUET = "iam_role default format as parquet"


def connect(url):
    return closing(psycopg2.connect(url.replace("redshift://", "postgresql://")))


@pytest.fixture(scope="module")
def url(redshift):
    return redshift.create_database()


@pytest.fixture
def run(url):
    def run(sql, *parameters):
        cursor.execute(sql, parameters or None)
        return cursor.fetchall() if cursor.description else None

    with connect(url) as connection:
        connection.autocommit = True
        cursor = connection.cursor()
        run("""
            drop table if exists t cascade;
            create table t (
                id bigint primary key encode az64, name varchar(5), total decimal(18,2),
                placed timestamptz
            ) diststyle key distkey (id) compound sortkey (placed, id)
        """)
        yield run


@pytest.fixture
def s3(aws):
    return aws.client("s3")


@pytest.fixture
def bucket(aws):
    return aws.create_bucket()


@pytest.fixture
def stage(s3, bucket):
    def stage(data, *more_entries):
        file = io.BytesIO()
        pq.write_table(data, file)
        s3.put_object(Bucket=bucket, Key="in/0", Body=file.getvalue())
        entry = {"url": f"s3://{bucket}/in/0", "meta": {"content_length": len(file.getvalue())}}
        entries = [entry, *({"url": f"s3://{bucket}/absent"} | more for more in more_entries)]
        s3.put_object(Bucket=bucket, Key="manifest", Body=json.dumps({"entries": entries}))
        return f"copy t (id, name, total, placed) from 's3://{bucket}/manifest' {PARQUET} manifest"

    return stage


def test_the_password_is_checked_and_ssl_declined(url, postgres, redshift):
    redshift.reset()
    with pytest.raises(psycopg2.OperationalError, match="password authentication failed"):
        connect(url.replace(postgres.password, "wrong"))
    with pytest.raises(psycopg2.OperationalError, match="does not support SSL"):
        connect(url.replace("disable", "require"))


def test_copy_matches_by_position_inside_the_transaction(run, stage):
    run("begin")
    run(stage(ORDERS, {"meta": {"content_length": 1}}))
    assert run("select * from t") == [tuple(row.values()) for row in ORDERS.to_pylist()]
    run("rollback")
    assert run("select * from t") == []


@pytest.mark.parametrize(
    ("data", "error"),
    [
        (ORDERS.drop_columns("d"), "number of columns"),
        (ORDERS.select(["b", "a", "c", "d"]), "15007"),
        (ORDERS.set_column(2, "c", ORDERS["c"].cast(pa.decimal128(38, 2))), "15001"),
        (ORDERS.set_column(2, "c", ORDERS["c"].cast(pa.decimal128(18, 4))), "15007"),
        (ORDERS.set_column(1, "b", [["ééé"] * 3]), "6 bytes"),
        (ORDERS.set_column(3, "d", ORDERS["d"].cast(pa.timestamp("ns"))), "15007"),
    ],
)
def test_copy_refuses_a_file_that_does_not_fit(run, stage, data, error):
    with pytest.raises(psycopg2.Error, match=error):
        run(stage(data))


def test_copy_refuses_bad_sources_and_options(run, stage, bucket):
    def refused(sql, error):
        with pytest.raises(psycopg2.Error, match=error):
            run(sql)

    refused(stage(ORDERS, {}), "15003")
    refused(stage(ORDERS, {"mandatory": True, "meta": {"content_length": 1}}), "mandatory")
    refused(stage(ORDERS) + " region 'us-east-1'", "REGION")
    refused(stage(ORDERS) + " maxerror 1", "MAXERROR")
    refused(f"copy t from 's3://{bucket}/nothing' {PARQUET}", "does not exist")


def test_unload(run, stage, s3, bucket):
    def read(key):
        return s3.get_object(Bucket=bucket, Key=key)["Body"].read()

    unload = f"unload (%s) to 's3://{bucket}/out/' {PARQUET} manifest verbose"
    query = "select *, id > 1 as later, total * 2 as twice from t where 'a' = 'a'"
    run(stage(ORDERS))
    run(unload, query)
    keys = [entry["url"].split("/", 3)[3] for entry in json.loads(read("out/manifest"))["entries"]]
    data = pa.concat_tables(pq.read_table(pa.BufferReader(read(key))) for key in keys)
    assert len(keys) > 1
    assert len(data) == 3
    first = [1, 'é,"\n', Decimal("1.25"), NOON.replace(tzinfo=None), False, Decimal("2.5")]
    assert list(data.to_pylist()[0].values()) == first
    with pytest.raises(psycopg2.Error, match="not empty"):
        run(unload, query)
    run(unload + " cleanpath", query + " and false")
    assert s3.list_objects_v2(Bucket=bucket, Prefix="out/")["KeyCount"] == 0


def test_types_and_keys(run):
    run("insert into t (id) values (1), (1)")
    run("create temp table u (note text, amount decimal); create temp table v (like t)")
    run("insert into u values (%s, 1.25)", "a\\b'; --")
    assert run("select * from u") == [("a\\b'; --", 1)]
    for table, value in (("t (id, name)", "ééé"), ("v (id, name)", "ééé")):
        with pytest.raises(psycopg2.DataError, match="too long"):
            run(f"insert into {table} values (1, %s)", value)
    with pytest.raises(psycopg2.DataError, match="too long"):
        run("insert into u values (%s)", "é" * 129)
    run("alter table t alter column name type varchar(6)")
    run("insert into t values (1, 'ééé')")


@pytest.mark.parametrize(
    "sql",
    [
        "create unique index i on t (id)",
        "insert into t values (1) on conflict do nothing",
        "delete from t returning id",
        "select distinct on (id) id from t",
        "select count(*) FILTER (WHERE id > 1) from t",
        "select 1 from t where id is not distinct from 1",
        "select * from (values (1)) as v",
        "select string_agg(name, ',') from t",
        "select generate_series(1, 2)",
        "savepoint s",
        "select new.id from t as new",
        "select E'a'",
        "select pg_advisory_xact_lock(1)",
        'delete from "public"."t" as x where x.id = 1',
        "select now() from t",
        "update t set placed = current_timestamp",
        "select 1 from information_schema.tables i, t",
        "alter table t add column a int, add column b int",
        "alter table t add column if not exists a int",
        "create table u (a int check (a > 0))",
        "create table u (a jsonb)",
        "create table u (a varchar(65536))",
        "copy t from stdin",
        "select sum(abs(total)) over (order by id) from t",
        "merge into t using (select * from t) s on true "
        "when matched then delete when not matched then insert values (1)",
        "select min(id) over (partition by kind, id) from (select 'a' as kind, id from t) as s",
    ],
)
def test_unsupported_sql_is_refused(sql):
    with pytest.raises(dialect.Refused):
        dialect.translate(dialect.Statement(sql))


@pytest.mark.parametrize(
    "sql",
    [
        "select 'on conflict; now()' as \"returning\" from t -- distinct on\n/* savepoint; */",
        "select extract(year from now()), current_schema()",
        "with c as (select * from information_schema.columns) select count(*) from c",
        "delete from t using t as s where t.id = s.id",
        "select sum(id) over (order by id rows unbounded preceding), rank() over (order by id) "
        "from t",
        "select datediff(day, dateadd(hour, -1, getdate()), sysdate) from sys_query_history",
        "select column_name from svv_columns where table_name = 't'",
    ],
)
def test_supported_sql_runs(run, sql):
    run(sql)


def test_transactions(run):
    with pytest.raises(psycopg2.Error):
        run("insert into t values (1); savepoint s")
    with pytest.raises(psycopg2.Error, match="transaction block"):
        run("begin; lock t; insert into t values (2); vacuum t")
    run("commit")
    assert run("select id from t") == []
    run("begin; insert into t values (3); create temp table u (a int); truncate u; rollback")
    assert run("select id from t") == [(3,)]
    with pytest.raises(psycopg2.Error, match="view"):
        run("create view w as select * from t with no schema binding; lock t, w")


def test_concurrent_writes_give_error_1023(run, url, redshift):
    run("insert into t values (1)")
    run("begin isolation level read committed; select * from t")
    with connect(redshift.direct_url(url)) as other:
        other.cursor().execute("update t set id = 2; commit")
    with pytest.raises(psycopg2.Error, match=r"1023\nDETAIL: +Serializable isolation violation"):
        run("delete from t")


def test_an_injected_failure_loses_the_transaction(run, redshift):
    redshift.fail_next("^commit", "Disk Full", "53100")
    with pytest.raises(psycopg2.errors.DiskFull):
        run("begin; insert into t values (1); commit")
    run("begin; insert into t values (2); commit")
    assert run("select id from t") == [(2,)]
    assert "insert into t values (1)" in redshift.statements


def test_amazons_driver(run, url, stage, redshift):
    at = urlsplit(url)
    login = {"user": at.username, "password": at.password, "database": at.path[1:]}
    with redshift_connector.connect(host=at.hostname, port=at.port, ssl=False, **login) as driver:
        cursor = driver.cursor()
        cursor.execute(stage(ORDERS))
        assert cursor.execute("select count(*) from t where id > %s", (1,)).fetchone() == [2]
        redshift.fail_next("count", "1023")
        for sql in ("select count(*) from t", "select now() from t"):
            with pytest.raises(redshift_connector.Error, match=r"1023|leader"):
                cursor.execute(sql)
            driver.rollback()
        assert cursor.execute("select count(*) from t").fetchone() == [0]
