# Square's orders. ORDERS_SOURCE__CLIENT_SECRET is an access token with ORDERS_READ.
# A return is an order of its own, with no lines and no total. It adds to no count of orders.
start_date: 2026-01-01
timezone: America/New_York
source:
  kind: rest
  url: https://connect.squareup.com
  method: POST
  path: /v2/orders/search
  body: {location_ids: [YOUR_LOCATION_ID]}
  auth: {type: bearer}
  paging: {type: cursor, next: cursor, size_param: limit, size: 500}
  window:
    updated_since: query.filter.date_time_filter.updated_at.start_at
    updated_before: query.filter.date_time_filter.updated_at.end_at
    created_since: query.filter.date_time_filter.created_at.start_at
    created_before: query.filter.date_time_filter.created_at.end_at
    before_inclusive: true
    one_at_a_time: true               # and it must be on the field that is sorted by
    updated_params: {query.sort.sort_field: UPDATED_AT}
    created_params: {query.sort.sort_field: CREATED_AT}
  records: orders
  fields:
    order_id: id
    status: state
    currency: {first_of: [total_money.currency, net_amounts.total_money.currency]}
    order_date: created_at
    updated_at: updated_at
    discount: {path: total_discount_money.amount, minor_units: true, default: "0"}
    tax: {path: total_tax_money.amount, minor_units: true, default: "0"}
    other:
      path: total_tip_money.amount + total_service_charge_money.amount
      minor_units: true
      default: "0"
    total: {path: total_money.amount, minor_units: true, default: "0"}
    customer_id: {path: customer_id, optional: true}
  lines:
    path: line_items
    fields:
      line_id: uid
      name: {path: name, optional: true}
      variant_id: {path: catalog_object_id, optional: true}
      quantity: quantity
      amount:                         # gross_sales_money would keep a tax that the price includes
        path: total_money.amount - total_tax_money.amount + total_discount_money.amount
          - total_service_charge_money.amount
        minor_units: true
        optional: true
  refunds:
    path: refunds
    optional: true
    skip_if: {path: status, only: [REJECTED, FAILED]}
    fields:
      refund_id: id
      refunded_at: created_at
      amount: {path: amount_money.amount, minor_units: true}
  statuses: {COMPLETED: paid, OPEN: pending, DRAFT: deleted}
