hone_library(hone_target)
