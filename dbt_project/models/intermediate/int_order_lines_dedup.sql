select order_lines.*
from {{ ref('stg_order_lines') }} as order_lines
where not exists (
    select 1 from {{ ref('int_superseded_records') }} as superseded
    where superseded._batch_id = order_lines._batch_id and superseded._record = order_lines._record
)
