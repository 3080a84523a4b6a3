source:
  kind: woocommerce
  # The shop's own address. It needs pretty permalinks.
  url: https://shop.example
  # WooCommerce > Settings > Advanced > REST API: a key with Read permission.
  client_id: ck_YOUR_CONSUMER_KEY
  # The consumer secret goes in .env, as ORDERS_SOURCE__CLIENT_SECRET.

  # Statuses that plugins add:
  # statuses: {packed: paid}
