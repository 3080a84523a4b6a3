select order_id, line_id from {{ ref('fct_order_lines') }} group by all having count(*) > 1
