select * from {{ source('raw', 'order_lines') }}
