"""What each load works out for the views must equal a count from scratch."""

import random
from collections import defaultdict
from datetime import UTC, datetime
from unittest.mock import ANY

import pytest

from orders_pipeline.storage.warehouse.tables import DERIVED_TABLES
from tests.support.marks import engine_params, long, slow
from tests.support.orders import D1, D2, D3, ancient_order, basket, order
from tests.support.steps import Steps

DAYS = (D1, D2, D3)
# A history that names no accounts has an id like this one for each address.
FROM_A_HISTORY = "old-email-" + "a" * 20
STATUSES = ("paid", "paid", "paid", "pending", "cancelled")


def random_order(rng, order_id, town):
    """Return an order by one of a few people, so that they share accounts and addresses."""
    account = rng.choice((None, None, None, f"{town}-ada", f"{town}-bob", f"{town}-eve"))
    address = rng.choice((None, *(f"{name}@{town}.example" for name in "abcd")))
    return order(
        order_id,
        f"{rng.choice(DAYS)}T{rng.randrange(10, 13)}:00:00Z",
        datetime.now(UTC).isoformat(),
        amounts=(rng.choice(("10", "10", "10", "-5")),),
        status=rng.choice(STATUSES),
        customer={"customer_id": account, "email": address},
    )


def customers_of(orders):
    """Return each order's customer: an account, an address, or None."""
    accounts_at = defaultdict(set)
    for each in orders.values():
        if account := each["customer"]["customer_id"]:
            accounts_at[each["customer"]["email"]].add(account)

    def customer(account, address):
        if account or not address:
            return account
        owners = accounts_at[address] or {address}
        return min(owners) if len(owners) == 1 else None

    return {id_: customer(*each["customer"].values()) for id_, each in orders.items()}


def expected(orders):
    """Return for each order the ids of all its customer's orders, and whether it is their first."""
    customers, first = customers_of(orders), {}
    for id_, each in sorted(orders.items(), key=lambda item: (item[1]["order_date"], item[0])):
        if each["status"] == "paid" and each["total"] != "-5":
            first.setdefault(customers[id_], id_)
    return with_groups(
        {id_: (who, who and first.get(who) == id_) for id_, who in customers.items()}
    )


def with_groups(answers):
    """Name each customer by their orders, since a guest's key is a hash."""
    groups = defaultdict(list)
    for id_, (customer, _) in sorted(answers.items()):
        groups[customer].append(id_)
    return {id_: (who and groups[who], is_new) for id_, (who, is_new) in answers.items()}


def reported(pipeline, view="orders"):
    rows = pipeline.rows(f"select order_id, customer_key, is_new_customer from reporting.{view}")
    return {id_: (key, is_new) for id_, key, is_new in rows}


@pytest.mark.parametrize("seed", [0, *(pytest.param(n, marks=long) for n in range(1, 20))])
@pytest.mark.parametrize("engine", engine_params("duckdb", "postgres", "redshift"))
def test_customers_follow_every_change(pipeline, steps, seed):
    rng, orders = random.Random(seed), {}
    towns = [f"town{number}" for number in range(60)]  # each is a case of its own
    pipeline.shop.put([ancient_order(), *(order(day, day, customer=None) for day in DAYS)])
    for _ in range(4):
        for town in towns:
            for id_ in rng.sample([f"{town}-{number}" for number in range(7)], 2):
                orders[id_] = random_order(rng, id_, town)
        pipeline.shop.put(orders.values())
        for id_ in rng.sample(sorted(orders), 4):
            pipeline.shop.delete(orders.pop(id_)["order_id"])
        steps.run(*DAYS)
        found = {id_: row for id_, row in reported(pipeline).items() if id_ not in DAYS}
        assert with_groups(found) == expected(orders)


def by(order_id, day, account=None, address=None, **fields):
    return order(order_id, day, customer={"customer_id": account, "email": address}, **fields)


def new_orders(pipeline):
    return sorted(id_ for id_, (_, is_new) in reported(pipeline).items() if is_new)


def test_a_late_cancellation_makes_an_order_of_an_untouched_day_the_first(pipeline, steps):
    pipeline.shop.put(
        [by("guest", D1, address="a@example.com"), by("b", D2, "C1", "a@example.com")]
    )
    steps.run(D1, D2)
    assert new_orders(pipeline) == ["guest"]
    cancelled = {"status": "cancelled", "updated": f"{D3}T09:00:00Z"}
    pipeline.shop.put([by("guest", D1, address="a@example.com", **cancelled)])
    steps.load(D3)
    assert new_orders(pipeline) == ["b"]


def test_erasing_a_first_order_makes_the_next_one_the_first(pipeline, steps):
    pipeline.shop.put([by("a", D1, "C1"), by("b", D2, "C1")])
    steps.run(D1, D2)
    steps.erase(orders=["a"])
    assert reported(pipeline) == {"a": (None, None), "b": ("C1", True)}


def test_a_historys_id_for_an_address_is_no_account(pipeline, steps):
    pipeline.shop.put([by("a", D1, FROM_A_HISTORY), by("b", D2, FROM_A_HISTORY[4:])])
    steps.run(D1, D2)
    address = FROM_A_HISTORY.removeprefix("old-")
    assert reported(pipeline) == {"a": (address, True), "b": (address, False)}


def test_today_so_far_goes_by_the_same_rules(pipeline, steps):
    rng = random.Random(1)
    orders = {
        f"{town}-{n}": random_order(rng, f"{town}-{n}", town)
        for town in "abcdefghij"
        for n in range(6)
    }
    pipeline.shop.put(each | {"updated_at": each["order_date"]} for each in orders.values())
    late_on_d3 = steps.at(f"{D3}T23:00:00Z")
    late_on_d3.run(D1, D2)
    late_on_d3.refresh_today()
    so_far = reported(pipeline, "orders_today")
    steps.load(D3)
    assert so_far and so_far.items() <= reported(pipeline).items()


@pytest.mark.parametrize("table", [table.name for table in DERIVED_TABLES])
def test_lost_rows_are_noticed_and_restored(pipeline, steps, table):
    address = "a@example.com"
    pipeline.shop.put([by("a", D1, None, address), by("b", D1, "C1", address, refunded="4")])
    steps.run()
    pipeline.execute(f"delete from ops.{table}")
    assert steps.damage() == {"dimensions": [table]}
    steps.restore()
    assert reported(pipeline) == {"a": ("C1", True), "b": ("C1", False)}
    assert pipeline.rows("select gross_sales, returns from reporting.product_sales") == [(20, 4)]


def test_a_sum_that_was_changed_by_hand_is_noticed(pipeline, published, steps):
    pipeline.execute("update ops.orders_sold set tax = tax + 1")
    assert steps.damage() == {"dimensions": ["orders_sold"]}


def back_to_version_4(pipeline):
    pipeline.execute("drop table ops.orders_sold")
    pipeline.execute("delete from ops.known_columns where table_name = 'orders_sold'")
    pipeline.execute("update ops.meta set setting = '4' where name = 'version'")


def test_a_restore_that_migrates_also_mends_lost_rows(pipeline, steps):
    pipeline.shop.put([order("a")])
    steps.run(D1)
    back_to_version_4(pipeline)
    pipeline.execute("delete from ops.products_sold")
    Steps().restore()
    assert pipeline.value("select sum(net_sales) from reporting.product_sales") == 10


def test_a_warehouse_of_version_4_gets_the_sums_of_its_days(pipeline, steps):
    pipeline.shop.put([order("a"), order("b"), order("c", D2)])
    steps.run(D1)
    back_to_version_4(pipeline)
    Steps().run(D2)
    query = "select orders, total_sales from reporting.daily_sales order by day"
    assert pipeline.rows(query) == [(2, 20), (1, 10)]


def test_rows_that_a_later_order_has_stood_in_for_are_noticed(pipeline, steps):
    pipeline.shop.put([by("a", D1, "C1"), by("b", D2, "C1")])
    steps.run(D1)
    pipeline.execute("delete from ops.first_orders")
    steps.load(D2)
    assert steps.damage() == {"dimensions": ["first_orders"]}


@pytest.mark.parametrize("days", [(D2, D3), (D3, D2)])
def test_the_refund_of_a_guests_waiting_order_is_their_accounts(pipeline, steps, days):
    refund = {"refunded": "4", "updated": f"{D2}T09:00:00Z"}
    pipeline.shop.put(
        [by("guest", D1, None, "a@example.com", **refund), by("b", D3, "C1", "a@example.com")]
    )
    for day in days:
        steps.run(day)
    assert pipeline.rows("select distinct customer_key from reporting.sales") == [("C1",)]


def test_an_order_that_is_lost_for_good_keeps_no_one_from_being_erased(pipeline, steps):
    pipeline.shop.put([by("a", D1, "C1"), by("b", D1, "C2"), by("c", D2, "C1")])
    steps.run(D1, D2)
    pipeline.execute("delete from marts.fct_orders where order_id = 'a'")
    for table in ("orders", "order_lines"):  # as retention does
        pipeline.execute(f'delete from "raw".{table}')
    pipeline.lose_batches(D1)
    assert steps.restore() == [D1]
    assert new_orders(pipeline) == ["b", "c"]
    steps.erase(customers=["C1"])
    assert pipeline.rows("select _buyer_id from ops.first_orders") == [("C2",)]


@slow  # a project costs a parse
def test_lines_share_the_discount_as_stored_whatever_a_staging_model_gives(pipeline):
    models = {
        "orders": "nullif(discount, 0) as discount",
        "order_lines": "case when order_id = 'thirds' then 10 / 3 end as line_discount",
    }
    pipeline.add_to_dbt(
        {
            f"models/staging/stg_{kind}.sql": f"select * replace ({column}) "
            f"from {{{{ source('raw', '{kind}') }}}}"
            for kind, column in models.items()
        }
    )
    pipeline.shop.put([order("none"), order("thirds", amounts="999", discount="10", total="17")])
    Steps().load(fails={D1: ANY})
    Steps().run(start=Steps().decide(D1, keep=True), until="load")
    query = "select order_id, count(*), sum(_discount) from marts.fct_order_lines group by 1"
    assert sorted(pipeline.rows(query)) == [("none", 1, 0), ("thirds", 3, 10)]
    Steps().run(start="reporting")
    for view in ("sales", "daily_sales"):
        assert pipeline.value(f"select sum(net_sales) from reporting.{view}") == 10 + 27 - 10


def test_extra_fields_may_have_the_names_that_the_sql_uses(pipeline, steps):
    names = "place winner firsts owners plan today size batch_day placed changed is_purchase"
    pipeline.set(
        source__extra_fields=dict.fromkeys(names.split(), "status"),
        source__lines__extra_fields=dict.fromkeys([*names.split(), "status", "currency"], "sku"),
    )
    pipeline.shop.put([basket("a", D1, (D1, {"amount": "20"}))])
    steps.run()
    assert pipeline.value("select sum(net) from reporting.order_lines where is_new_customer") == 70
