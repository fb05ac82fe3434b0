description: Admits only SQL that reads, and plain names for tables
presets: [baseline]
tags:
  sql: &sql [query, "*_query", query_data, query_database, "*sql*", execute, execute_statement]
  private: *sql
tools:
  "*":
    arguments:
      /**/sql/**: &statement {sql: read_only}
  tag:sql:
    arguments:
      /**/query/**: *statement
      /**/queries/**: *statement
      /**/statement: *statement
      /**/statements/**: *statement
  # Servers paste these into statements of their own.
  "*_table*":
    arguments:
      /**/table: &name {regex: "^[\\p{L}\\p{N}_$.]+$"}
      /**/table_name: *name
      /**/tableName: *name
  write_query: deny
  create_table: deny
  alter_table: deny
  drop_table: deny
  execute_migration: deny
