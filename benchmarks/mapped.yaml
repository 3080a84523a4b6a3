# The benchmark's shop, read as any other REST API would be.
source:
  kind: rest
  path: /v1/orders
  auth: {type: oauth}
  paging: {type: cursor, next: next_cursor, size_param: limit, size: 1000}
  window:
    {updated_since: updated_since, updated_before: updated_before, created_since: created_since,
     created_before: created_before}
  records: data
  total: total_count
  catalogue: {path: /v1/products, records: data}
  fields:
    {order_id: order_id, status: status, currency: currency, order_date: order_date,
     updated_at: updated_at, subtotal: subtotal, discount: discount, tax: tax, shipping: shipping,
     total: total, refunded: refunded, customer_id: customer.customer_id,
     customer_email: customer.email, customer_name: customer.name,
     customer_country: customer.country}
  lines:
    path: lines
    fields:
      {line_id: line_id, sku: sku, name: name, quantity: quantity, unit_price: unit_price,
       amount: amount}
