hone_library(hone_reference hone_ir)
