peer:
  target: duckdb
  outputs:
    duckdb:
      type: duckdb
      path: "{{ env_var('ORDERS_HOME') }}/warehouse.duckdb"
      schema: marts
      threads: 2
      config_options:
        autoinstall_known_extensions: false
      settings:
        TimeZone: UTC
