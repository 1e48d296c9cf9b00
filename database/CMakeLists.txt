find_package(SQLite3 REQUIRED GLOBAL)
find_package(simdjson REQUIRED GLOBAL)
hone_library(hone_database absl::synchronization hone_proto simdjson::simdjson SQLite3::SQLite3)
