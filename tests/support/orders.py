"""Days and orders for a shop that speaks the Orders API."""

from datetime import date, timedelta
from decimal import Decimal

D1, D2, D3 = "2026-07-05", "2026-07-06", "2026-07-07"


def day_plus(day, days):
    return str(date.fromisoformat(str(day)) + timedelta(days=days))


def days_from(first, count):
    return [day_plus(first, n) for n in range(count)]


def order(order_id, placed=f"{D1}T10:00:00Z", updated=None, amounts=("10.00",), **fields):
    """Return a paid order in euros, with a line for each amount."""
    placed = placed if "T" in str(placed) else f"{placed}T10:00:00Z"
    total = str(sum(map(Decimal, amounts), Decimal(0)))
    lines = [
        {
            "line_id": str(n),
            "sku": "MUG-01",
            "name": "Mug",
            "quantity": 1,
            "unit_price": a,
            "amount": a,
        }
        for n, a in enumerate(amounts, start=1)
    ]
    customer = {
        "customer_id": "C7",
        "email": "c7@example.com",
        "name": "Zoë Müller",
        "country": "DE",
    }
    return {
        "order_id": str(order_id),
        "customer": customer,
        "status": "paid",
        "currency": "EUR",
        "order_date": placed,
        "updated_at": updated or placed,
        **dict.fromkeys(("discount", "tax", "shipping", "refunded"), "0.00"),
        "subtotal": total,
        "total": total,
        "lines": lines,
    } | fields


def orders(count, day=D1, prefix="A"):
    return [order(f"{prefix}{n}", f"{day}T{n % 24:02}:{n % 60:02}:00Z") for n in range(count)]


def ancient_order():
    """Return an order from before any test's days, which shows that the shop keeps them all."""
    return order("ancient", "2020-01-01")


def bad_order(order_id="bad", day=D1):
    """Return an order whose total is not the sum of its parts, which blocks its day."""
    return order(order_id, day, total="1.00")


def refunded(order_id, amount, on=D2, **fields):
    """Return an order of D1, as it is after a refund on that day."""
    return order(order_id, f"{D1}T00:00:00Z", f"{on}T09:00:00Z", refunded=amount, **fields)


def basket(order_id, day=D1, *refunds, **fields):
    """Return an order of 104: lines of 60 and 40, less 10, with 9 of tax and 5 of shipping.

    Each refund is its day and its own fields.
    """
    parts = {"discount": "10", "tax": "9", "shipping": "5", "total": "104"}
    if listed := [{"refunded_at": f"{on}T20:00:00Z", **more} for on, more in refunds]:
        parts["updated"], parts["refunds"] = listed[-1]["refunded_at"], listed
        parts["refunded"] = str(sum(Decimal(refund["amount"]) for refund in listed))
    made = order(order_id, day, amounts=("60", "40"), **parts | fields)
    made["lines"][1] |= {"sku": None, "name": "Pen"}
    return made
