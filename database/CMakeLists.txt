find_package(SQLite3 REQUIRED GLOBAL)
hone_library(hone_database hone_proto SQLite::SQLite3)
