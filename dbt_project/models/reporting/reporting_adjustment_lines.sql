with order_lines as (
    {{ orders_with_waiting('order_lines', '
        order_id, line_id, sku, name, product_id, variant_id, quantity, amount, line_discount
    ') }}
),

named as (
    select
        order_id,
        adjustment_id,
        line_id,
        sum(returned_quantity) as returned_quantity,
        sum(returns) as returns,
        sum(charged_quantity) as charged_quantity,
        sum(charged_amount) as charged_amount,
        sum(charged_discount) as charged_discount
    from ({{ orders_with_waiting('adjustment_lines', '
        order_id, adjustment_id, line_id, returned_quantity, returns,
        charged_quantity, charged_amount, charged_discount
    ') }}) as adjustment_lines
    group by order_id, adjustment_id, line_id
),

-- Every change meets every line of its order. An order with no lines keeps one row.
paired as (
    select
        adjustments.shop,
        adjustments.order_id,
        adjustments.adjustment_id,
        order_lines.line_id,
        adjustments.order_day,
        adjustments.day,
        adjustments.currency,
        {{ orders_product_of_line() }} as product_key,
        order_lines.sku,
        order_lines.name as product_name,
        coalesce(named.returned_quantity, 0) as returned_quantity,
        coalesce(named.returns, 0) as named_returns,
        coalesce(named.charged_quantity, 0) as charged_quantity,
        coalesce(named.charged_amount, 0) as charged_amount,
        coalesce(named.charged_discount, 0) as charged_discount,
        adjustments.returns - sum(coalesce(named.returns, 0)) over (
            partition by adjustments.order_id, adjustments.adjustment_id
        ) as unnamed_returns,
        -- What the line is worth without its named returns, and without what was added afterwards.
        abs(
            order_lines.amount - coalesce(order_lines.line_discount, 0)
            - sum(coalesce(named.returns, 0)) over (partition by adjustments.order_id, order_lines.line_id)
            - coalesce(sum(named.charged_amount - named.charged_discount) over (
                partition by adjustments.order_id, order_lines.line_id
                order by adjustments.adjusted_at_local, adjustments.adjustment_id
                rows between 1 following and unbounded following
            ), 0)
        ) as value_left
    from {{ ref('reporting_adjustments') }} as adjustments
    left join order_lines on order_lines.order_id = adjustments.order_id
    left join named
        on named.order_id = adjustments.order_id
        and named.adjustment_id = adjustments.adjustment_id
        and named.line_id = order_lines.line_id
),

shared_out as (
    select
        shop,
        order_id,
        adjustment_id,
        line_id,
        order_day,
        day,
        currency,
        product_key,
        sku,
        product_name,
        returned_quantity,
        named_returns + {{ orders_share('unnamed_returns', 'value_left', 'order_id, adjustment_id') }} as returns,
        charged_quantity,
        charged_amount,
        charged_discount
    from paired
)

select * from shared_out
where returns <> 0 or returned_quantity <> 0
    or charged_quantity <> 0 or charged_amount <> 0 or charged_discount <> 0
