# Magento 2 and Adobe Commerce. An integration has four values: put its consumer key and secret in
# ORDERS_SOURCE__CLIENT_ID and ORDERS_SOURCE__CLIENT_SECRET, and its access token and secret in
# ORDERS_SOURCE__AUTH__TOKEN and ORDERS_SOURCE__AUTH__TOKEN_SECRET.
# A filter's [field] and [condition_type] are sent only together with its [value].
start_date: 2026-01-01
timezone: Europe/Berlin
source:
  kind: rest
  url: https://shop.example
  path: /rest/V1/orders
  auth: {type: oauth1}
  params:
    "searchCriteria[filter_groups][0][filters][0][field]": created_at
    "searchCriteria[filter_groups][0][filters][0][condition_type]": gteq
    "searchCriteria[filter_groups][1][filters][0][field]": created_at
    "searchCriteria[filter_groups][1][filters][0][condition_type]": lt
    "searchCriteria[filter_groups][2][filters][0][field]": updated_at
    "searchCriteria[filter_groups][2][filters][0][condition_type]": gteq
    "searchCriteria[filter_groups][3][filters][0][field]": updated_at
    "searchCriteria[filter_groups][3][filters][0][condition_type]": lt
    "searchCriteria[sortOrders][0][field]": entity_id
    "searchCriteria[sortOrders][0][direction]": ASC
  paging: {type: page, param: "searchCriteria[currentPage]", size_param: "searchCriteria[pageSize]"}
  window:
    created_since: "searchCriteria[filter_groups][0][filters][0][value]"
    created_before: "searchCriteria[filter_groups][1][filters][0][value]"
    updated_since: "searchCriteria[filter_groups][2][filters][0][value]"
    updated_before: "searchCriteria[filter_groups][3][filters][0][value]"
    format: "%Y-%m-%d %H:%M:%S"
  records: items
  total: total_count
  timezone: UTC
  fields:
    order_id: entity_id
    status: state
    currency: order_currency_code
    order_date: created_at
    updated_at: updated_at
    discount:                         # where prices include tax, so does discount_amount
      path: discount_amount + discount_tax_compensation_amount
        + shipping_discount_tax_compensation_amount
      negate: true
      default: "0"
    tax: tax_amount
    shipping: shipping_amount
    total: grand_total
    refunded: {path: total_refunded, optional: true}
    customer_id: {path: customer_id, optional: true}
  lines:
    path: items
    skip_if: parent_item_id           # a configurable product's child repeats its parent
    fields:
      {line_id: item_id, sku: sku, name: name, product_id: product_id, quantity: qty_ordered,
       amount: row_total}
  statuses:
    {new: pending, pending_payment: pending, payment_review: pending, holded: pending,
     processing: paid, complete: delivered, closed: refunded}
