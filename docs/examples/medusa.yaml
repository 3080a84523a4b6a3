# Medusa 2. ORDERS_SOURCE__CLIENT_ID is a secret API key (sk_…), which goes as the user name.
# A payment does not move `updated_at`; the daily deep reconcile takes it in.
start_date: 2026-01-01
timezone: Europe/Berlin
source:
  kind: rest
  url: https://shop.example
  path: /admin/orders
  auth: {type: basic}
  params:
    order: id
    fields: "id,status,payment_status,currency_code,customer_id,created_at,updated_at,total,\
      credit_line_total,discount_subtotal,tax_total,shipping_subtotal,summary,*items"
  paging: {type: offset, size_param: limit, size: 100}
  window:
    updated_since: "updated_at[$gte]"
    updated_before: "updated_at[$lt]"
    created_since: "created_at[$gte]"
    created_before: "created_at[$lt]"
  records: orders
  total: count
  fields:
    order_id: id
    status: {first_of: [{path: status, only: [canceled]}, payment_status]}
    currency: currency_code
    order_date: created_at
    updated_at: updated_at
    discount: discount_subtotal
    tax: tax_total
    shipping: shipping_subtotal
    total: total + credit_line_total  # a refund lowers `total`
    refunded: summary.refunded_total
    customer_id: customer_id
  lines:
    path: items
    fields:
      {line_id: id, sku: variant_sku, name: title, product_id: product_id, variant_id: variant_id,
       quantity: quantity, amount: subtotal}
  statuses:
    {not_paid: pending, awaiting: pending, requires_action: pending, authorized: pending,
     partially_authorized: pending, partially_captured: pending, captured: paid,
     partially_refunded: paid}
