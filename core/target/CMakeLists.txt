hone_library(hone_target hone_ir)
