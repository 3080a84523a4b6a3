-- The plan in a few rows.
select _batch_id, order_day, comes_from, was_on, old_day, goes_to, changed, count(*)
from load_plan
group by _batch_id, order_day, comes_from, was_on, old_day, goes_to, changed
