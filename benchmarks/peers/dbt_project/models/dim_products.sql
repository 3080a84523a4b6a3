{{ config(unique_key='sku') }}

select sku, name, category from {{ source('raw', 'products') }}
