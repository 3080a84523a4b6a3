-- The star carries a newly declared column through with no edit here.
select * from {{ source('raw', 'orders') }}
