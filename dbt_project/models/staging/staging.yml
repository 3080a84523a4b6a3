models:
  - name: stg_orders
    description: >
      One row per record of a batch (`_batch_id`, `_record`). An order can appear twice in a
      batch, and again in others. Corrections to the source's values belong here.

  - name: stg_order_lines
    description: One row per line of a record (`_batch_id`, `_record`, `line_id`).
