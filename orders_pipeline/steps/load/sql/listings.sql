-- For each day, the newest published batch that lists all of the orders placed on it.
select _batch_id, batch_day, began_at
from load_published
where _batch_id in (select max(_batch_id) from load_published where complete group by batch_day)
