select orders.*
from {{ ref('stg_orders') }} as orders
where not exists (
    select 1 from {{ ref('int_superseded_records') }} as superseded
    where superseded._batch_id = orders._batch_id and superseded._record = orders._record
)
