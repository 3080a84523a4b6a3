-- The versions that published batches hold in quarantine.
select aside.*, batch.batch_day, batch.repair
from {ops}.quarantine as aside
join load_published as batch on batch._batch_id = aside._batch_id
