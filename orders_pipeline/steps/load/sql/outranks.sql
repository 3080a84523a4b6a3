-- Whether an unusable version is newer than a usable one: by `updated_at` if it could be read, else
-- by fetch. A repair voids whatever was fetched before it, and so does a move to another day.
-- Before all that, whatever the API gave outranks what a history did, if it is the same order.
case
    when {unusable_from_history} <> {usable_from_history}
        then {usable_from_history} and coalesce(abs(unusable.order_day - usable.order_day) <= 1, true)
    when unusable._ingested_at < usable.last_trusted_at then false
    when unusable.repair and unusable._ingested_at >= usable.last_fetched_at then true
    when unusable.updated_at <> usable.updated_at
        and coalesce(unusable.order_day, usable.order_day) = usable.order_day
        then unusable.updated_at > usable.updated_at
    else unusable._ingested_at >= usable.last_fetched_at
end
