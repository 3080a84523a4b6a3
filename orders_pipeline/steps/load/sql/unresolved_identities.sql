-- The orders that are held because nobody has said whether the API and the history mean the same one.
-- A record that shares its id waits until its day is loaded again, or a later version is let in.
select aside.order_id, aside.order_day, currency, updated_at, reason, aside._batch_id
from (
    select
        *, row_number() over (partition by order_id order by _ingested_at desc, _record desc) as newness
    from {ops}.published_quarantine
    where reason like {same_id}
) as aside
left join (
    select batch_day, max(began_at) as began_at from load_published group by batch_day
) as loaded on loaded.batch_day = aside.order_day
left join (select order_id, order_day from {marts}.fct_orders where {has_same_id}) as facts
    on facts.order_id = aside.order_id and facts.order_day = aside.order_day
where newness = 1 and facts.order_id is null and not coalesce(began_at > _ingested_at, false)
union all
select order_id, order_day, currency, updated_at, cast({reason} as varchar(1024)), _batch_id
from {ops}.held_orders
join ({histories}) as history on history.batch_day = order_day
where not {has_whole_history} and {not_in_history}
