# Stripe's charges, as orders with no lines. ORDERS_SOURCE__CLIENT_SECRET is a restricted key.
# They have no filter on change time, so a later refund arrives with the daily deep reconcile.
start_date: 2026-01-01
timezone: UTC
source:
  kind: rest
  url: https://api.stripe.com
  path: /v1/charges
  params: {"expand[]": data.refunds}
  # Earlier versions book the part of a charge that was not captured as a refund.
  headers: {Stripe-Version: 2025-03-31.basil}
  auth: {type: bearer}
  paging: {type: last_id, param: starting_after, has_more: has_more, size_param: limit, size: 100}
  window: {created_since: "created[gte]", created_before: "created[lt]", format: epoch}
  records: data
  currency_places: {ISK: 2, UGX: 2, MGA: 0}   # where Stripe departs from ISO 4217
  fields:
    order_id: id
    status: {first_of: [{path: status, only: [failed]}, {path: captured, only: ["false"]}, status]}
    currency: currency
    order_date: {path: created, format: epoch}
    total: {path: amount_captured, minor_units: true}
    refunded: {path: amount_refunded, minor_units: true}
    customer_id: customer
  refunds:
    path: refunds.data
    skip_if: {path: status, only: [failed, canceled]}
    fields:
      refund_id: id
      refunded_at: {path: created, format: epoch}
      amount: {path: amount, minor_units: true}
  statuses: {succeeded: paid, failed: cancelled, "false": pending}
