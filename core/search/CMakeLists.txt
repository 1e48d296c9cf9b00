hone_library(hone_search hone_rules)
