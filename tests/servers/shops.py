"""Third-party shops, each as strict as the real one is known to be."""

import base64
import hashlib
import hmac
import json
import re
from datetime import UTC, datetime, timedelta
from urllib.parse import parse_qsl, quote, urlencode
from zoneinfo import ZoneInfo

from orders_pipeline.demo.server import LoopbackServer, Reply


class RestShop(LoopbackServer):
    """Offers every paging style at once. Amounts are cents, and times are Berlin's, with no offset."""

    zone = ZoneInfo("Europe/Berlin")
    page_cap = 5

    def __init__(self):
        super().__init__()
        self.orders, self.requests = [], []
        self.before = lambda request: None
        self.window_zone = UTC

    def add(self, number, day, state="OPEN", time="12:00:00", **fields):
        at = f"{day} {time}"
        items = [{"code": "MUG", "qty": 2, "cents": 500}]
        money = {"cur": "eur", "total": 1190, "vat": 190}
        self.orders.append(
            {
                "ref": number,
                "state": state,
                "made": at,
                "changed": at,
                "money": money,
                "items": items,
                "refunds": [],
                "buyer": None,
            }
            | fields
        )
        return self.orders[-1]

    def answer(self, request):
        self.requests.append(request)
        if reply := self.before(request):
            return reply
        query, found = request.query, self.orders
        if query.get("state") != "any":
            found = [o for o in found if o["state"] == "OPEN"]
        for name in ("made", "changed"):  # both ends are inclusive
            since, until = (self._edge(query.get(f"{name}_{end}")) for end in ("min", "max"))
            found = [
                o
                for o in found
                for at in [datetime.fromisoformat(o[name]).replace(tzinfo=self.zone)]
                if (not since or at >= since) and (not until or at <= until)
            ]
        size = min(int(query.get("size", 5)), self.page_cap)
        start = int(
            query.get("offset") or query.get("cursor") or (int(query.get("page", 1)) - 1) * size
        )
        more = start + size < len(found)
        url = f"{self.url}/orders?{urlencode(query | {'cursor': start + size})}"
        meta = {
            "total": len(found),
            "cursor": start + size if more else None,
            "next": url if more else None,
        }
        link = (("Link", f'<{url}>; rel="next"'),) * more
        return Reply(200, {"result": {"orders": found[start : start + size]}, "meta": meta}, link)

    def _edge(self, text):
        return text and datetime.fromisoformat(text).replace(tzinfo=self.window_zone)


class WooCommerce(LoopbackServer):
    site = ZoneInfo("America/New_York")

    def __init__(self, behind_tls_proxy=False):
        super().__init__()
        self.orders, self.behind_tls_proxy = {}, behind_tls_proxy
        self.unregistered_statuses = set()
        self.before = lambda request: None

    def add(self, number, at, status="processing", **fields):
        line = {
            "id": number * 10,
            "name": "Caf\u00e9 &amp; co",
            "sku": "",
            "quantity": 3,
            "subtotal": "10.000",
            "total": "9.000",
            "price": 3,
        }
        self.orders[number] = {
            "id": number,
            "status": status,
            "currency": "KWD",
            "date_created_gmt": at,
            "date_modified_gmt": at,
            "discount_total": "1.000",
            "shipping_total": "0.000",
            "total_tax": "0.451",
            "total": "9.451",
            "customer_id": 0,
            "billing": {
                "first_name": "Zoë",
                "last_name": "N",
                "email": "z@example.test",
                "country": "US",
            },
            "line_items": [line],
            "refunds": [],
        } | fields

    def _authorized(self, request):
        basic = (
            request.headers.get("Authorization")
            == "Basic " + base64.b64encode(b"ck_key:cs_secret").decode()
        )
        if self.behind_tls_proxy:
            return basic
        params = dict(request.query)
        signature = params.pop("oauth_signature", None)
        pairs = "%26".join(
            quote(f"{quote(k, '')}={quote(params[k], '')}", "") for k in sorted(params)
        )
        signed = f"GET&{quote(self.url + request.path, '')}&{pairs}"
        return (
            signature
            == base64.b64encode(
                hmac.digest(b"cs_secret&", signed.encode(), hashlib.sha256)
            ).decode()
        )

    def answer(self, request):
        query = request.query
        if not self._authorized(request):
            return Reply(401, {"code": "woocommerce_rest_cannot_view"})
        if int(query.get("per_page", 10)) > 100:
            return Reply(400, {"code": "rest_invalid_param"})
        self.before(request)
        if (number := request.path.rpartition("/")[2]).isdecimal():
            found = self.orders.get(int(number))
            return (
                Reply(200, found)
                if found
                else Reply(404, {"code": "woocommerce_rest_shop_order_invalid_id"})
            )
        trash = query.get("status") == "trash"
        found = [o for _, o in sorted(self.orders.items()) if (o["status"] == "trash") == trash]
        found = [o for o in found if o["status"] not in self.unregistered_statuses]
        for prefix, field in (("", "date_created_gmt"), ("modified_", "date_modified_gmt")):
            after, before = (self._edge(query, prefix + name) for name in ("after", "before"))
            found = [
                o
                for o in found
                if (not after or o[field] > after) and (not before or o[field] < before)
            ]
        start = int(query.get("offset", 0))
        page = found[start : start + int(query.get("per_page", 10))]
        text = json.dumps(page)
        if "dp" not in query:
            text = re.sub(r'"(-?\d+\.\d{3})"', lambda amount: f'"{float(amount[1]):.2f}"', text)
        link = f'<https://127.0.0.1:{self.server_port}{request.path}?page=2>; rel="next"'
        return Reply(
            200, text.encode(), (("X-WP-Total", str(len(found) if page else 0)), ("Link", link))
        )

    def _edge(self, query, name):
        if name not in query:
            return None
        edge = datetime.fromisoformat(query[name])
        if edge.tzinfo:  # turned into site time, then compared with the GMT column
            edge = edge.astimezone(self.site)
        elif query.get("dates_are_gmt") != "true":
            edge = edge.replace(tzinfo=self.site).astimezone(UTC)
        return f"{edge:%Y-%m-%dT%H:%M:%S}"


def money(amount):
    return {"shopMoney": {"amount": amount}}


class Shopify(LoopbackServer):
    COST_PER_ORDER = 50

    def __init__(self):
        super().__init__()
        self.orders, self.scopes, self.faults = [], ["read_orders"], []

    def add(self, number, at, lines=1, line_tax=None, **fields):
        taxes = [{"priceSet": money(line_tax)}] if line_tax else []
        self.orders.append(
            {
                "id": f"gid://shopify/Order/{number}",
                "legacyResourceId": str(number),
                "createdAt": at,
                "processedAt": at,
                "updatedAt": at,
                "cancelledAt": None,
                "test": False,
                "displayFinancialStatus": "PAID",
                "currencyCode": "EUR",
                "taxesIncluded": False,
                "customer": None,
                "billingAddress": None,
                **{
                    f"total{name}Set": money("0.0")
                    for name in ("Discounts", "Tax", "ShippingPrice", "Refunded")
                },
                "totalPriceSet": money(f"{12 * lines}.0"),
                "lineItems": [
                    {
                        "id": f"gid://shopify/LineItem/{n}",
                        "sku": None,
                        "name": "Mug",
                        "quantity": 1,
                        "originalUnitPriceSet": money("12.0"),
                        "taxLines": taxes,
                    }
                    for n in range(lines)
                ],
            }
            | fields
        )

    def answer(self, request):
        if request.path == "/admin/oauth/access_token":
            good = dict(parse_qsl(request.body.decode())).get("client_secret") == "shpss_secret"
            return (
                Reply(200, {"access_token": "shpat_token", "expires_in": 86399})
                if good
                else Reply(400, {})
            )
        if request.headers.get("X-Shopify-Access-Token") != "shpat_token":
            return Reply(401, {"errors": "Invalid API key or access token"})
        asked = json.loads(request.body)
        variables = asked["variables"]
        cost = self.COST_PER_ORDER * variables.get("first", 0)
        if code := "MAX_COST_EXCEEDED" if cost > 1000 else self.faults and self.faults.pop(0):
            bucket = {
                "requestedQueryCost": 30,
                "throttleStatus": {"currentlyAvailable": 10, "restoreRate": 100},
            }
            return Reply(
                200,
                {
                    "errors": [{"message": f"{code}!", "extensions": {"code": code}}],
                    "extensions": {"cost": bucket},
                },
            )
        line_page = int((re.findall(r"lineItems\(first: (\d+)", asked["query"]) or [0])[0])
        if "id" in variables:
            order = next(o for o in self.orders if o["id"] == variables["id"])
            data = {
                "order": order
                | {"lineItems": self._page(order["lineItems"], line_page, variables["after"])}
            }
        elif "search" in variables:
            found = self._search(variables["search"])
            shown = [o | {"lineItems": self._page(o["lineItems"], line_page, None)} for o in found]
            data = {
                "ordersCount": {"count": len(found)},
                "orders": self._page(shown, variables.get("first", 0), variables.get("after")),
            }
        else:
            data = {
                "currentAppInstallation": {"accessScopes": [{"handle": s} for s in self.scopes]}
            }
        return Reply(200, {"data": data})

    def _page(self, nodes, first, after):
        end = int(after or 0) + first
        return {
            "nodes": nodes[int(after or 0) : end],
            "pageInfo": {"hasNextPage": end < len(nodes), "endCursor": str(end)},
        }

    def _search(self, search):
        horizon = (
            ""
            if "read_all_orders" in self.scopes
            else (datetime.now(UTC) - timedelta(days=60)).isoformat()
        )
        found = [
            o
            for o in self.orders
            if o["createdAt"] > horizon and not (o["test"] and "test:false" in search)
        ]
        for field, sign, value in re.findall(r"(processed|updated)_at:(>=|<)'([^']+)'", search):
            found = [o for o in found if (o[f"{field}At"] >= value) == (sign == ">=")]
        return sorted(found, key=lambda order: order["updatedAt"])
