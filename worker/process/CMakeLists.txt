hone_library(hone_process)
