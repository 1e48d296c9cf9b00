hone_library(hone_ir absl::inlined_vector OpenSSL::Crypto)
