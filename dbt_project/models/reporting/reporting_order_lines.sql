with order_lines as (
    select
        orders.shop,
        orders.order_id,
        order_lines.line_id,
        order_lines.order_day,
        orders.ordered_at_local,
        orders.status,
        orders.is_sale,
        orders.currency,
        orders.is_new_customer,
        {{ orders_product_of_line() }} as product_key,
        order_lines.product_id,
        order_lines.variant_id,
        order_lines.sku,
        order_lines.name as product_name,
        order_lines.quantity,
        order_lines.amount,
        coalesce(order_lines.line_discount, 0) as named_discount,
        orders.discount - sum(coalesce(order_lines.line_discount, 0)) over (
            partition by order_lines.order_day, orders.order_id
        ) as unnamed_discount
    from {{ source('marts', 'fct_order_lines') }} as order_lines
    inner join {{ ref('reporting_orders') }} as orders
        on orders.order_id = order_lines.order_id and orders.order_day = order_lines.order_day
),

discounted as (
    select
        *,
        named_discount + {{ orders_share('unnamed_discount', 'abs(amount)', 'order_day, order_id') }} as discount
    from order_lines
),

returned as (
    select order_id, line_id, sum(returns) as returns
    from {{ ref('reporting_adjustment_lines') }}
    group by order_id, line_id
)

select
    shop,
    discounted.order_id,
    discounted.line_id,
    order_day,
    ordered_at_local,
    status,
    is_sale,
    currency,
    product_key,
    product_id,
    variant_id,
    sku,
    product_name,
    quantity,
    amount,
    discount,
    coalesce(returned.returns, 0) as returns,
    case when is_sale then amount - discount - coalesce(returned.returns, 0) else 0 end as net,
    is_new_customer
from discounted
left join returned
    on returned.order_id = discounted.order_id and returned.line_id = discounted.line_id
