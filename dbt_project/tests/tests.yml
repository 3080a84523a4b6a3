# These are the gate. Each returns `_batch_id`, so that it blocks only that day, and `order_id`, so
# that an override can set just those orders aside. They are files, not entries under their
# models, because dbt lets only one project describe a model, and that should be the user's.
data_tests:
  - name: orders_are_unique
    config: &gate {tags: [orders_step_quality]}
    description: No order appears twice in a batch.
  - name: lines_are_unique
    config: *gate
    description: No line id appears twice in an order.
  - name: orders_have_keys
    config: *gate
    description: Every order has an id, a currency, a day and a version.
  - name: totals_add_up
    config: *gate
    description: An order's total is its subtotal, less discount, plus tax, shipping and other.
  - name: lines_have_an_order
    config: *gate
    description: Every line belongs to an order of its batch.
  - name: lines_add_up_to_subtotal
    config: *gate
    description: An order's subtotal is the sum of its lines.
  - name: status_is_known
    config: *gate
    description: Every status is one that the report knows.
  - name: refunds_within_total
    config: *gate
    description: No more is refunded than a positive total, and no less than nothing.
  - name: refunds_add_up
    config: *gate
    description: The refunds that an order lists come to no more than its `refunded`.
  - name: refunds_are_plausible
    config: *gate
    description: >
      An order's refunds give back no more tax or shipping than it charged, name lines of no more than
      twice their sum, and are not older than it.
  - name: sku_is_in_catalogue
    config: *gate
    description: Every SKU is in the newest catalogue, where the source has one.

  # These read all of history, so runs leave them out: orders dbt test --select tag:orders_audit
  - name: reports_agree
    description: Over all time, sales_report's net is the total of `sales`.
  - name: days_add_up_to_their_sales
    description: On every day, daily_sales has the sums of `sales`.
  - name: products_add_up_to_their_day
    description: On every day, product_sales has the net sales of `sales`.
