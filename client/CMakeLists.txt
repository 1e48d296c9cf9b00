# The library, for any C++ program.
hone_library(hone_client hone_access hone_grpc Threads::Threads)

set(generated ${CMAKE_CURRENT_BINARY_DIR}/generated)
file(MAKE_DIRECTORY ${generated})
add_custom_command(
  OUTPUT ${generated}/onnx_outline.pb.cc ${generated}/onnx_outline.pb.h
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${generated} onnx_outline.proto
  DEPENDS onnx_outline.proto)
target_sources(hone_client PRIVATE ${generated}/onnx_outline.pb.cc)
set_source_files_properties(${generated}/onnx_outline.pb.cc PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_include_directories(hone_client SYSTEM PRIVATE ${generated})

add_subdirectory(command_line)
