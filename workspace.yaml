load_from:
  - python_module:
      module_name: orders_pipeline.definitions
      location_name: orders
