select order_id from {{ ref('fct_orders') }} where total <> subtotal - discount + tax + shipping
