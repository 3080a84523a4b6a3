"""The `source` settings that each named kind stands for."""

from typing import Any

ORDERS_API = {
    "path": "/v1/orders",
    "health_path": "/health",
    "auth": {"type": "oauth"},
    "paging": {"type": "cursor", "next": "next_cursor", "size_param": "limit", "size": 1000},
    "window": {
        "updated_since": "updated_since",
        "updated_before": "updated_before",
        "created_since": "created_since",
        "created_before": "created_before",
    },
    "records": "data",
    "total": "total_count",
    "catalogue": {"path": "/v1/products", "records": "data"},
}

WOOCOMMERCE = {
    "path": "/wp-json/wc/v3/orders",
    "order_path": "/wp-json/wc/v3/orders/{id}",  # a listing leaves out unregistered statuses
    "concurrency": 2,  # most shops share a small PHP pool with their customers
    "auth": {"type": "basic"},
    # dp: amounts are rounded to two places unless asked otherwise.
    "params": {"orderby": "id", "order": "asc", "dates_are_gmt": "true", "dp": "4"},
    "deleted_params": {"status": "trash"},
    "paging": {"type": "offset", "size_param": "per_page", "size": 100},
    "window": {
        "updated_since": "modified_after",
        "updated_before": "modified_before",
        "created_since": "after",
        "created_before": "before",
        "format": "%Y-%m-%dT%H:%M:%S",  # a Z or an offset would shift the window
        "since_inclusive": False,
    },
    "total": "header:X-WP-Total",
    "timezone": "UTC",
    "fields": {
        "order_id": "id",
        "status": "status",
        "currency": "currency",
        "order_date": "date_created_gmt",
        "updated_at": "date_modified_gmt",
        "discount": "discount_total",
        "tax": "total_tax",
        "shipping": "shipping_total",
        "other": {"path": "fee_lines[].total", "default": "0"},
        "total": "total",
        "refunded": {"path": "refunds[].total", "negate": True},
        "customer_id": {"path": "customer_id", "null_if": "0"},
        "customer_email": "billing.email",
        "customer_name": "billing.first_name + billing.last_name",
        "customer_country": "billing.country",
    },
    "lines": {
        "path": "line_items",
        "fields": {
            "line_id": "id",
            "sku": "sku",
            "name": {"path": "name", "html": True},
            "quantity": "quantity",
            "amount": "subtotal",
        },
    },
    "statuses": {
        "on-hold": "pending",
        "processing": "paid",
        "completed": "delivered",
        "failed": "cancelled",
        "trash": "deleted",
        "checkout-draft": "deleted",
        "auto-draft": "deleted",
        "*": "paid",  # its own reports count a plugin's status as a sale
    },
}

SHOPIFY = {
    "concurrency": 2,  # the cost budget is the limit, not latency
    "auth": {
        "type": "oauth",
        "token_url": "/admin/oauth/access_token",
        "header": "X-Shopify-Access-Token",
    },
    "paging": {"size": 50},
    "window": {
        "updated_since": "updated_at:>=",
        "updated_before": "updated_at:<",
        "created_since": "created_at:>=",
        "created_before": "created_at:<",
    },
    "fields": {
        "order_id": "legacyResourceId",
        "status": "displayFinancialStatus",
        "currency": "currencyCode",
        "order_date": "createdAt",
        "updated_at": "updatedAt",
        "discount": "totalDiscountsSet.shopMoney.amount",
        "tax": "totalTaxSet.shopMoney.amount",
        "shipping": "totalShippingPriceSet.shopMoney.amount",
        "total": "totalPriceSet.shopMoney.amount",
        "refunded": "totalRefundedSet.shopMoney.amount",
        "customer_id": "customer.legacyResourceId",
        "customer_email": "customer.defaultEmailAddress.emailAddress",
        "customer_name": "customer.displayName",
        "customer_country": "billingAddress.countryCodeV2",
    },
    "lines": {
        "path": "lineItems.nodes",
        "fields": {
            "line_id": "id",
            "sku": "sku",
            "name": "name",
            "quantity": "quantity",
            "unit_price": "originalUnitPriceSet.shopMoney.amount",
        },
    },
    "statuses": {
        "AUTHORIZED": "pending",
        "PARTIALLY_PAID": "pending",
        "PARTIALLY_REFUNDED": "paid",
        "VOIDED": "cancelled",
        "EXPIRED": "cancelled",
    },
}

PRESETS: dict[str, dict[str, Any]] = {
    "orders_api": ORDERS_API,
    "woocommerce": WOOCOMMERCE,
    "shopify": SHOPIFY,
}
