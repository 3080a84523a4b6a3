data_tests:
  - name: lines_have_an_order
    description: Every line belongs to an order of its batch.
  - name: lines_add_up_to_subtotal
    description: An order's subtotal is the sum of its lines.
  - name: status_is_known
    description: Every status is one that the report knows. An unknown one counts as a sale.
  - name: sku_is_in_catalogue
    description: Every SKU is in the newest catalogue, where the source has one.
