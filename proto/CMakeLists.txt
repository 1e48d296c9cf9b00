# The API. Its headers are included as "hone/v1/NAME.pb.h" and "hone/v1/NAME.grpc.pb.h".
#   hone_proto: the messages, with no gRPC in them.
#   hone_grpc: the services' stubs as well.
find_package(Protobuf REQUIRED GLOBAL)
find_package(gRPC REQUIRED CONFIG GLOBAL)
# In a cross build, gRPC's own target is the other machine's.
find_program(HONE_GRPC_PLUGIN grpc_cpp_plugin REQUIRED)

file(GLOB protos CONFIGURE_DEPENDS hone/v1/*.proto)
set(out ${CMAKE_CURRENT_BINARY_DIR})
foreach(proto IN LISTS protos)
  get_filename_component(name ${proto} NAME_WE)
  list(APPEND messages ${out}/hone/v1/${name}.pb.cc)
  list(APPEND headers ${out}/hone/v1/${name}.pb.h ${out}/hone/v1/${name}.grpc.pb.h)
  file(STRINGS ${proto} services REGEX "^service ")
  if(services)
    list(APPEND stubs ${out}/hone/v1/${name}.grpc.pb.cc)
  endif()
endforeach()

add_custom_command(
  OUTPUT ${messages} ${stubs} ${headers}
  COMMAND protobuf::protoc -I${CMAKE_CURRENT_SOURCE_DIR} --cpp_out=${out} --grpc_out=${out}
          --plugin=protoc-gen-grpc=${HONE_GRPC_PLUGIN} ${protos}
  DEPENDS ${protos}
  COMMENT "Generating the API's code")

# Generated code is slow to compile and takes no time to run, so it is not optimised.
add_library(hone_proto STATIC ${messages})
target_include_directories(hone_proto SYSTEM PUBLIC ${out})
target_compile_options(hone_proto PRIVATE -O0)
target_link_libraries(hone_proto PUBLIC protobuf::libprotobuf)
set_target_properties(hone_proto PROPERTIES EXPORT_COMPILE_COMMANDS OFF UNITY_BUILD OFF)

add_library(hone_grpc STATIC ${stubs})
target_compile_options(hone_grpc PRIVATE -O0)
target_link_libraries(hone_grpc PUBLIC hone_proto gRPC::grpc++)
set_target_properties(hone_grpc PROPERTIES EXPORT_COMPILE_COMMANDS OFF)
