-- Everything goes in pg_catalog, which is on every search path and is no user's schema.
set allow_system_table_mods = on;
set search_path = pg_catalog;

create function getdate() returns timestamp stable
return date_trunc('second', statement_timestamp() at time zone 'utc');

create function len(text) returns int immutable return length(rtrim($1));
create function strtol(text, int) returns bigint immutable
    return ('x' || lpad($1, 16, '0'))::bit(64)::bigint;  -- of base 16 only
create function trunc(timestamp) returns date immutable return $1::date;

create function convert_timezone(text, text, timestamp) returns timestamp immutable
return $3 at time zone $1 at time zone $2;

create function convert_timezone(text, timestamp) returns timestamp immutable
return convert_timezone('utc', $1, $2);

create function dateadd(part text, amount bigint, moment timestamp) returns timestamp stable
return moment + amount * ('1 ' || part)::interval;

-- Counts boundaries crossed, not whole units elapsed.
create function datediff(part text, a timestamp, b timestamp) returns bigint stable
return case rtrim(part, 's')
    when 'year' then extract(year from b) - extract(year from a)
    when 'month' then 12 * (extract(year from b) - extract(year from a))
        + extract(month from b) - extract(month from a)
    else extract(epoch from date_trunc(part, b) - date_trunc(part, a))
        / extract(epoch from ('1 ' || part)::interval)
end;

-- dbt reads these two whenever it lists a relation's columns.
create function pg_get_late_binding_view_cols() returns setof record
language plpgsql as 'begin end';

create table svv_external_columns (
    schemaname text, tablename text, columnname text, external_type text, columnnum int
);

create view svv_columns as
select table_catalog::text, table_schema::text, table_name::text, column_name::text,
    ordinal_position::int, column_default::text, is_nullable::text, data_type::text,
    character_maximum_length::int, numeric_precision::int, numeric_precision_radix::int,
    numeric_scale::int, datetime_precision::int, null::text as remarks
from information_schema.columns;

create view svv_default_privileges as
select nspname::text as schema_name, 'RELATION' as object_type,
    pg_get_userbyid(defaclrole)::text as owner_name, privilege_type,
    rolname::text as grantee_name, case when rolcanlogin then 'user' else 'role' end as grantee_type
from pg_default_acl join pg_namespace on pg_namespace.oid = defaclnamespace,
    aclexplode(defaclacl) join pg_roles on pg_roles.oid = grantee
where defaclobjtype = 'r';

create view svv_relation_privileges as
select nspname::text as namespace_name, relname::text as relation_name, privilege_type,
    rolname::text as identity_name, case when rolcanlogin then 'user' else 'role' end as identity_type
from pg_class join pg_namespace on pg_namespace.oid = relnamespace,
    aclexplode(relacl) join pg_roles on pg_roles.oid = grantee;

-- The health views are empty tables for a test to fill. CHAR pads values, as on Redshift.
create table sys_query_history (
    user_id int, query_id bigint, query_label char(320), transaction_id bigint, session_id int,
    database_name char(128), query_type char(32), status char(10), result_cache_hit boolean,
    start_time timestamp, end_time timestamp, elapsed_time bigint, queue_time bigint,
    execution_time bigint, error_message char(512), returned_rows bigint, returned_bytes bigint,
    query_text char(4000), redshift_version char(256)
);

create table sys_load_history (
    user_id int, query_id bigint, transaction_id bigint, session_id int, database_name text,
    status text, table_name text, start_time timestamp, end_time timestamp, duration bigint,
    data_source text, file_format text, loaded_rows bigint, loaded_bytes bigint, error_count bigint
);

create table sys_load_error_detail (
    user_id int, query_id bigint, transaction_id bigint, session_id int, database_name char(64),
    table_id int, start_time timestamp, file_name char(256), line_number bigint,
    column_name char(127), column_type char(10), column_length char(10), position int,
    error_code int, error_message char(512)
);

create table sys_serverless_usage (
    start_time timestamp, end_time timestamp, compute_seconds float8, compute_capacity float8,
    data_storage int, cross_region_transferred_data int, charged_seconds int
);

create table svv_transactions (
    txn_owner text, txn_db text, xid bigint, pid int, txn_start timestamp, lock_mode text,
    lockable_object_type text, relation int, granted boolean
);

create table svv_table_info (
    database text, schema text, table_id oid, "table" text, encoded text, diststyle text,
    sortkey1 text, max_varchar int, sortkey1_enc char(32), sortkey_num int, size bigint,
    pct_used numeric(10, 4), empty bigint, unsorted numeric(5, 2), stats_off numeric(5, 2),
    tbl_rows numeric(38, 0), skew_sortkey1 numeric(19, 2), skew_rows numeric(19, 2),
    estimated_visible_rows numeric(38, 0), risk_event text, vacuum_sort_benefit numeric(12, 2)
);

create table stv_node_storage_capacity (node int, used int, capacity int);

grant select on svv_external_columns, svv_columns, sys_query_history, sys_load_history,
    sys_load_error_detail, svv_transactions, svv_default_privileges, svv_relation_privileges
    to public;
grant select on stv_node_storage_capacity, sys_serverless_usage to pg_monitor;

create function too_long(width int) returns boolean language plpgsql as $$
begin
    raise 'value too long for type character varying(%)', width using errcode = '22001';
end $$;

-- After any change to a table, however it was made: drop its keys and count VARCHAR in bytes.
create function follow_redshift() returns event_trigger language plpgsql as $$
declare
    target regclass;
    changes text;
begin
    if current_setting('redshift.adjusting', true) = 'on' then
        return;  -- fired by the ALTER TABLE below
    end if;
    perform set_config('redshift.adjusting', 'on', true);
    for target in
        select distinct objid from pg_event_trigger_ddl_commands() where object_type = 'table'
    loop
        with widths as (
            select attname, atttypmod - 4 as width,
                format('bytes_%s_%s', attnum, atttypmod - 4) as name
            from pg_attribute
            where attrelid = target and atttypid = 'varchar'::regtype and atttypmod > 0
        ), present as (
            select conname::text as name from pg_constraint where conrelid = target
        )
        select string_agg(change, ', ') into changes from (
            select format('drop constraint %I', name)
            from present where name not in (select name from widths)
            union all
            select format(
                'add constraint %1$I check (coalesce(octet_length(%2$I), 0) <= %3$s '
                'or too_long(%3$s))', name, attname, width)
            from widths where name not in (select name from present)
        ) as needed (change);
        if changes is not null then
            execute format('alter table %s %s', target, changes);
        end if;
    end loop;
    perform set_config('redshift.adjusting', 'off', true);
end $$;

create event trigger follow_redshift on ddl_command_end
when tag in ('CREATE TABLE', 'CREATE TABLE AS', 'SELECT INTO', 'ALTER TABLE')
execute function follow_redshift();
