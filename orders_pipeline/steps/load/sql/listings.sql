-- For each day, when the newest published batch began that lists all of the orders placed on it.
-- A history's listing says nothing of an order that the API has given.
select
    batch_day,
    max(case when not {from_history} then began_at end) as began_at,
    max(began_at) as began_at_for_history
from load_published
where complete
group by batch_day
