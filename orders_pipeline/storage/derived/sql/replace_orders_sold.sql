delete from {{ ops }}.orders_sold where {{ wanted }};

insert into {{ ops }}.orders_sold (order_day, currency, orders, subtotal, discount, tax, shipping, total)
{% include "orders_sold.sql" %}
