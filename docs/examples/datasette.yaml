# The UCI Online Retail data set, served by Datasette. See "A worked example" in ../sources.md.
start_date: 2010-12-01
timezone: Europe/London

source:
  kind: rest
  url: http://127.0.0.1:8001
  path: /retail/invoices.json
  params: {_shape: objects, _json: items, _sort: invoice_date, _nosuggest: 1}
  paging: {type: next_url, next: next_url, size_param: _size, size: 1000}
  window:
    created_since: invoice_date__gte
    created_before: invoice_date__lt
    format: "%Y-%m-%d %H:%M:%S"
    timezone: Europe/London
  records: rows
  total: filtered_table_rows_count
  timezone: Europe/London

  # Totals are left to be summed from the lines, and lines are numbered by position.
  fields:
    order_id: invoice_no
    order_date: invoice_date
    status: {default: paid}
    currency: {default: GBP}
    customer_id: customer_id
    customer_country: country
  lines:
    path: items
    fields: {sku: stock_code, name: description, quantity: quantity, unit_price: unit_price}
  extra_fields:
    ships_to: country
