-- Store order lines, each with its part of the order's discount: what the shop names for it, and a
-- share by value of the rest. `lines` has the columns `given`, and `_order_discount`.
-- Sharing out means sorting the lines, so those with no discount go in apart.
-- A team's staging model may give an amount as null, or with more decimals than are stored.
{% set as_stored = "coalesce(cast(%s as decimal(18,4)), 0)" %}
{% set of_order = as_stored | format("_order_discount") %}
{% set named = as_stored | format("line_discount") %}
{% set weight = as_stored | format("abs(amount)") %}
{# Given `= 0`, Postgres would expect one line in 40,000, and join the rest row by row. #}
{% set has_none = "abs(" ~ of_order ~ ") <= 0 and abs(" ~ named ~ ") <= 0" %}
{% set unnamed = "(" ~ of_order ~ " - sum(" ~ named ~ ") over (partition by order_id))" %}
insert into {{ table }} ({{ given }}, _discount)
select {{ given }}, 0
from ({{ lines }}) as order_lines
where {{ has_none | sql }}
union all
select {{ given }}, {{ named | sql }} + {{ rules.share(unnamed, weight, "order_id") | sql }}
from ({{ lines }}) as order_lines
where not ({{ has_none | sql }})
