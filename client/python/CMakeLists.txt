# The Python package's two parts that are not written in Python. pip runs this.
cmake_minimum_required(VERSION 4.4)
project(hone_python LANGUAGES CXX)
set(CMAKE_CXX_STANDARD 23)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
cmake_path(SET root NORMALIZE ${PROJECT_SOURCE_DIR}/../..)

find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module)
find_package(nanobind REQUIRED CONFIG)

nanobind_add_module(_instance NB_SUPPRESS_WARNINGS instance.cc)
target_include_directories(_instance PRIVATE ${root})
target_compile_options(_instance PRIVATE -Wall -Wextra)
# So that the wheel works where GCC is older.
target_link_options(_instance PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
install(TARGETS _instance DESTINATION hone)

file(GLOB protos ${root}/proto/hone/v1/*.proto)
set(out ${PROJECT_BINARY_DIR}/api)
file(MAKE_DIRECTORY ${out})
execute_process(COMMAND ${Python_EXECUTABLE} -m grpc_tools.protoc -I${root}/proto ${protos}
                        --python_out=${out} --grpc_python_out=${out} --mypy_out=quiet:${out}
                        --mypy_grpc_out=quiet:${out}
                COMMAND_ERROR_IS_FATAL ANY)
execute_process(COMMAND ${Python_EXECUTABLE} -m grpc_tools.protoc -I${root}/client onnx_outline.proto
                        --python_out=${out}/hone --mypy_out=quiet:${out}/hone
                COMMAND_ERROR_IS_FATAL ANY)
file(TOUCH ${out}/hone/v1/__init__.py)
install(DIRECTORY ${out}/hone DESTINATION .)
