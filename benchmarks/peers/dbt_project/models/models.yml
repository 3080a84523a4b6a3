sources:
  - name: raw
    description: The latest batch only. `fetched_at` and `page_row` tie lines to their record.
    tables: [{name: orders}, {name: order_lines}, {name: products}]

models:
  - name: fct_orders
    columns:
      - name: order_id
        data_tests: [unique, not_null]
      - name: status
        data_tests:
          - accepted_values:
              arguments: {values: [pending, paid, shipped, delivered, cancelled, refunded]}
              config: {severity: warn}

  - name: fct_order_lines
    columns:
      - name: order_id
        data_tests:
          - relationships:
              arguments: {to: ref('fct_orders'), field: order_id}
      - name: sku
        data_tests:
          - relationships:
              arguments: {to: ref('dim_products'), field: sku}
              config: {severity: warn}
