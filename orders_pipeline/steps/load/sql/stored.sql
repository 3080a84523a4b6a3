-- The versions on one shelf that this load could affect. The two halves let each use its index.
-- First, those placed on the days that are loaded, since the batch may no longer hold them.
select
    _batch_id, order_id, order_day, updated_at, _ingested_at, _last_fetched_at, _trusted_at,
    _only_from_api, customer_id,
    status = {deleted} as is_voided, cast({shelf} as varchar(16)) as shelf
from {table}
where order_day in {days}
union all
-- Then those placed on other days, of which another version arrives, usable or not.
select
    _batch_id, order_id, order_day, updated_at, _ingested_at, _last_fetched_at, _trusted_at,
    _only_from_api, customer_id,
    status = {deleted}, cast({shelf} as varchar(16))
from {table}
where {is_arriving} and order_day not in {days_or_replaced}
