{{ config(meta={'key': true}) }}

{{ test_unique_in_batch(ref('int_order_lines_dedup'), key=['order_id', 'line_id']) }}
