-- The versions that this load brings: one per order and batch, apart from those set aside.
select
    _batch_id, _record, order_id, order_day, updated_at, _ingested_at,
    status = {deleted} as is_voided
from {staged_orders} as version
where _batch_id in {ids} and {is_wanted} and not exists (
    select 1 from {ops}.quarantine as aside
    where aside._batch_id in {ids}
        and aside._batch_id = version._batch_id and aside._record = version._record
)
