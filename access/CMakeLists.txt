hone_library(hone_access absl::time hone_grpc OpenSSL::Crypto)
