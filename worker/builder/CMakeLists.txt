find_package(LLD REQUIRED CONFIG HINTS ${LLVM_LIBRARY_DIR}/cmake/lld)
include(embed.cmake)

hone_library(hone_builder hone_process lldELF lldCommon LLVM absl::cleanup)
target_include_directories(hone_builder SYSTEM PUBLIC ${LLVM_INCLUDE_DIRS})
target_sources(hone_builder PRIVATE ${embedded_files})
set_source_files_properties(${embedded_files} PROPERTIES HEADER_FILE_ONLY ON)

set_source_files_properties(link.cc PROPERTIES
  OBJECT_DEPENDS "${embedded_files}"
  COMPILE_DEFINITIONS HONE_EMBED_DIR="${CMAKE_CURRENT_BINARY_DIR}")

add_executable(hone-builder main.cc)
target_link_libraries(hone-builder PRIVATE hone_builder)
