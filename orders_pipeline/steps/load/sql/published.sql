-- The batches that are published once this load is, each with the stamp that its rows get.
select
    _batch_id, batch_day, began_at, complete, coalesce(repair, false) as repair, id_prefix,
    _load_id, _load_ts
from {ops}.loads
where not coalesce(_batch_id in {ids}, false)  -- there may be none
union all
select
    _batch_id, batch_day, began_at, complete, repair, id_prefix,
    cast({_load_id} as varchar(64)), cast({_load_ts} as timestamp)
from {ops}.batches
where _batch_id in {ids}
