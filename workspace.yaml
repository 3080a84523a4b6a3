load_from:
  - python_module:
      module_name: orders_pipeline.location
      location_name: orders
