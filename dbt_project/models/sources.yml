# The pipeline writes these tables. Their columns are declared in orders_pipeline/core/schema.py.
sources:
  - name: raw
    schema: "{{ var('raw_schema', 'raw') }}"
    description: Typed batches, as fetched. Nothing here has passed the gate yet.
    tables:
      - name: orders
        description: One row per usable record of a batch.
      - name: order_lines
        description: One row per line of such a record.
      - name: adjustments
        description: One row per dated change that such a record lists.
      - name: adjustment_lines
        description: One row per line that such a change names.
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
      - name: fct_adjustments
        description: One row per refund, return, exchange or edit of that version.
      - name: fct_adjustment_lines
        description: One row per line that such a change names.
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
        # A day with no orders adds no facts, so their freshness is that of the loads.
        config:
          loaded_at_field: _load_ts
          freshness:
            warn_after: {count: 26, period: hour}
            error_after: {count: 50, period: hour}
      - name: today_orders
        description: One row per order of the days that are not published yet.
      - name: first_orders
        description: One row per buyer and address in the facts, with their first purchase, or else first order.
      - name: address_owners
        description: One row per address that both a guest and an account have used. Several accounts make no owner.
      - name: orders_sold
        description: One row per day and currency of the sales in the facts.
      - name: products_sold
        description: One row per day, currency and product of the sales in the facts.
      - name: adjusted_lines
        description: One row per change of a sale and line that it affects, whether or not it names the line.
      - name: rates
        description: One row per day and currency of the sales that has an exchange rate.
      - name: meta
        description: What the warehouse says of itself, as names and values.
      - name: days
        description: One row per day, with what its orders added up to when they were published.
      - name: closes
        description: One row per close of a month, whether it stands or was withdrawn.
      - name: closed_rows
        description: The rows that those closes froze.
      - name: restatements
        description: One row per change that a load made to a published day.
      - name: published_quarantine
        description: One row per unusable record of a published batch.
      - name: held_orders
        description: Orders that wait for their day, or for a usable version.
      - name: held_order_lines
        description: Their lines.
      - name: held_adjustments
        description: Their dated changes.
      - name: held_adjustment_lines
        description: The lines of those.
      - name: touched_days
        description: One row per load and date whose facts it changed.
      - name: unresolved_orders
        description: One row per quarantined order that is neither mended nor overridden.
      - name: progress
        description: The last load that the report and the export have each caught up with.
