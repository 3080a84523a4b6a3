{{ test_holds(
    ref('int_orders_dedup'),
    'total = ' ~ var('sum_of_parts'),
    show=['currency', 'total', 'subtotal', 'discount', 'tax', 'shipping', 'other'],
) }}
