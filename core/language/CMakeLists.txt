hone_library(hone_language hone_ir)
