-- An order leaves this view in the very transaction that publishes its day.
with unpublished as (
    select today.*, {{ var('orders_buyer_id') }} as _buyer_id
    from {{ source('ops', 'today_orders') }} as today
    left join (select order_id as _published_id from {{ source('marts', 'fct_orders') }}) as facts
        on _published_id = order_id
    where status <> 'deleted' and not {{ orders_pipeline.orders_day_is_published('order_day') }} and _published_id is null
),

-- No load has seen these orders, so their customers are worked out here. Only a few of the stored
-- first orders can bear on that.
their_addresses as (
    select coalesce(_address_id, _buyer_id) as _address_id from unpublished
),

-- An account that has used a guest's address may own it.
related_buyers as (
    select _buyer_id from unpublished
    union all
    select _buyer_id from {{ source('ops', 'first_orders') }}
    where _address_id in (select _address_id from their_addresses)
),

-- That account may have made its first purchase as a guest, at any of its addresses.
related_addresses as (
    select _address_id from their_addresses
    union all
    select _address_id from {{ source('ops', 'first_orders') }}
    where _buyer_id in (select _buyer_id from related_buyers)
),

known as (
    select _buyer_id, _address_id, order_id, order_day, order_date, is_purchase
    from {{ source('ops', 'first_orders') }}
    where _address_id in (select _address_id from related_addresses)
    union all
    select
        _buyer_id, coalesce(_address_id, _buyer_id), order_id, order_day, order_date,
        {{ var('orders_is_sale') }} and {{ var('orders_makes_a_customer') }}
    from unpublished
),

known_owners as (
    select _address_id, case when min(_buyer_id) = max(_buyer_id) then min(_buyer_id) end as _owner_id
    from known
    where _buyer_id <> _address_id
    group by _address_id
),

purchases as (
    select
        order_id,
        order_day,
        row_number() over (
            partition by {{ orders_pipeline.orders_customer_key() }} order by order_date, order_id
        ) as place
    from known
    {{ orders_pipeline.orders_join_owner('known_owners') }}
    where is_purchase
)

{{ orders_pipeline.orders_as_reported(orders='unpublished', first_purchases='purchases where place = 1', owners='known_owners') }}
