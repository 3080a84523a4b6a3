{{ config(meta={'key': true}) }}

{{ test_unique_in_batch(ref('int_orders_dedup'), key=['order_id']) }}
