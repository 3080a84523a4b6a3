-- Whether an order is the API's, on a day whose `history` is complete and lacks it. A history that has
-- a prefix lacks every id without that, whatever it gave before it had one.
history.complete and not {from_history} and order_id not in ({vouched_for})
and ({only_from_api} or left(order_id, length(history.id_prefix)) <> history.id_prefix)
