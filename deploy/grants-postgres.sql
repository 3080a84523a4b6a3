-- Postgres 14 or later. Run once as an administrator, connected to the database "orders".
-- Then set the password, in psql:  \password orders_pipeline

create role orders_pipeline login;

-- An administrator who is no superuser, as on RDS, must be a member to hand over the schemas.
grant orders_pipeline to current_user;

-- The publishing transaction works through temporary tables.
grant connect, temporary on database orders to orders_pipeline;

-- The names under `schemas`. The pipeline owns these and can create no others.
create schema "raw" authorization orders_pipeline;
create schema staging authorization orders_pipeline;
create schema marts authorization orders_pipeline;
create schema ops authorization orders_pipeline;
create schema audit authorization orders_pipeline;
create schema reporting authorization orders_pipeline;

-- Other users' long transactions, for `orders doctor`. It also shows the text of their queries.
grant pg_read_all_stats to orders_pipeline;

-- Readers. dbt replaces its tables, so the grant is a default one.
-- marts.dim_customers holds names and email addresses.
create role orders_reader;
grant connect on database orders to orders_reader;
grant usage on schema marts, reporting to orders_reader;
alter default privileges for role orders_pipeline in schema marts, reporting
    grant select on tables to orders_reader;
