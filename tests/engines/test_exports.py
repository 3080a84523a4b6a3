"""Days that share a query get the files that each would get alone."""

import duckdb
import pytest

from tests.driver import D1, D2, day_plus, order, orders


@pytest.mark.parametrize("engine", ["duckdb", "postgres", "redshift"])
def test_each_day_has_its_own_rows_and_the_same_columns(pipeline):
    def described(day, table):
        key = f"exports/{table}/order_day={day}/data.parquet"
        file = pipeline.lake.local_copy(key, pipeline.folder)
        return duckdb.sql(f"describe from read_parquet('{file}', hive_partitioning = 0)").fetchall()

    together, alone = day_plus(D1, 2), day_plus(D1, 3)
    pipeline.shop.put([*orders(2, D1), order("B", together), order("C", alone)])
    pipeline.backfill(D1, together)
    pipeline.run(alone)
    for table in ("fct_orders", "fct_order_lines"):
        found = [pipeline.exported(day, table=table) for day in (D1, D2, together)]
        assert found == [[("A0",), ("A1",)], [], [("B",)]]
        assert described(D1, table) == described(D2, table) == described(alone, table)
