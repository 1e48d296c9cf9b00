find_package(SQLite3 REQUIRED GLOBAL)
hone_library(hone_database absl::synchronization hone_proto SQLite3::SQLite3)
