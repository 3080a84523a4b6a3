# The pipeline writes these tables. Their columns are declared in orders_pipeline/schema.py.
sources:
  - name: raw
    schema: "{{ var('raw_schema', 'raw') }}"
    description: Typed batches, as fetched. Nothing here has passed the gate yet.
    tables:
      - name: orders
        description: One row per usable record of a batch.
      - name: order_lines
        description: One row per line of such a record.
      - name: products
        description: The newest catalogue.

  - name: marts
    schema: "{{ var('marts_schema', 'marts') }}"
    description: What passed the gate. Build your own models on these.
    tables:
      - name: fct_orders
        description: One row per order, in its newest version.
      - name: fct_order_lines
        description: One row per line of that version.
      - name: dim_customers
        description: One row per customer.
      - name: dim_products
        description: One row per product.

  - name: ops
    schema: "{{ var('ops_schema', 'ops') }}"
    description: The pipeline's own records.
    tables:
      - name: loads
        description: One row per published batch.
      - name: touched_days
        description: One row per load and date whose facts it changed.
      - name: unresolved_orders
        description: One row per quarantined order that is neither mended nor overridden.
      - name: progress
        description: The last load that the report and the export have each caught up with.
