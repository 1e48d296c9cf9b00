hone_library(hone_log absl::time)
