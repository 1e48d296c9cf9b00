hone_library(hone_graph hone_ir hone_target)
