hone_library(hone_schedule hone_ir)
