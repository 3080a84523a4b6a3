from orders_pipeline.cli import main

main()
