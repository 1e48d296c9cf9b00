# What `cmake --install` installs, and the .deb files that `cpack` makes of it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)
set(files ${PROJECT_SOURCE_DIR}/deploy/package)
set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/hone)

# A distribution's C++ library may be older than this GCC's, so the programs bring their own.
execute_process(COMMAND ${CMAKE_CXX_COMPILER} -print-file-name=libstdc++.so.6
                OUTPUT_VARIABLE runtime OUTPUT_STRIP_TRAILING_WHITESPACE)
file(REAL_PATH ${runtime} runtime)
add_custom_command(OUTPUT libstdc++.so.6 COMMAND ${CMAKE_STRIP} -o libstdc++.so.6 ${runtime}
                   DEPENDS ${runtime} VERBATIM)
add_custom_target(hone_runtime_library ALL DEPENDS libstdc++.so.6)
set_target_properties(hone hone-server hone-worker hone-builder hone-runner
                      PROPERTIES INSTALL_RPATH $ORIGIN/../lib/hone)
install(FILES ${PROJECT_BINARY_DIR}/libstdc++.so.6 DESTINATION lib/hone COMPONENT client)

install(TARGETS hone COMPONENT client)
install(FILES ${files}/completion.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions
        RENAME hone COMPONENT client)
install(FILES ${files}/completion.zsh DESTINATION ${CMAKE_INSTALL_DATADIR}/zsh/vendor-completions
        RENAME _hone COMPONENT client)
install(FILES README.md CHANGELOG.md LICENSE TYPE DOC COMPONENT client)
install(DIRECTORY docs TYPE DOC COMPONENT client)
install(DIRECTORY proto/hone DESTINATION ${CMAKE_INSTALL_DOCDIR}/proto COMPONENT client)

install(TARGETS hone-server COMPONENT server)
install(TARGETS hone-worker hone-builder hone-runner COMPONENT worker)
foreach(part server worker)
  install(FILES ${files}/hone-${part}.service DESTINATION lib/systemd/system COMPONENT ${part})
endforeach()

# The CMake package: hone_add_kernel, and the C++ client as one library.
configure_package_config_file(cmake/hone-config.cmake.in hone-config.cmake
                              INSTALL_DESTINATION ${package_dir} PATH_VARS CMAKE_INSTALL_BINDIR)
write_basic_package_version_file(hone-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES ${PROJECT_BINARY_DIR}/hone-config.cmake ${PROJECT_BINARY_DIR}/hone-config-version.cmake
              cmake/add_kernel.cmake
        DESTINATION ${package_dir} COMPONENT client)

add_library(hone_whole_client STATIC $<TARGET_OBJECTS:hone_client> $<TARGET_OBJECTS:hone_access>
            $<TARGET_OBJECTS:hone_grpc> $<TARGET_OBJECTS:hone_proto>)
set_target_properties(hone_whole_client PROPERTIES EXPORT_NAME client OUTPUT_NAME hone_client
                      LINKER_LANGUAGE CXX)
target_compile_features(hone_whole_client INTERFACE cxx_std_23)
target_link_libraries(hone_whole_client INTERFACE absl::statusor absl::str_format absl::time
                      gRPC::grpc++ OpenSSL::Crypto protobuf::libprotobuf)
set(headers ${CMAKE_INSTALL_INCLUDEDIR}/hone)
install(TARGETS hone_whole_client EXPORT hone-client ARCHIVE COMPONENT dev INCLUDES DESTINATION ${headers})
install(EXPORT hone-client NAMESPACE hone:: DESTINATION ${package_dir} COMPONENT dev)
install(FILES client/client.h client/local_server.h client/model.h DESTINATION ${headers}/client COMPONENT dev)
install(FILES access/token.h DESTINATION ${headers}/access COMPONENT dev)
install(DIRECTORY ${PROJECT_BINARY_DIR}/proto/hone DESTINATION ${headers} COMPONENT dev
        FILES_MATCHING PATTERN *.h)

set(CPACK_GENERATOR DEB)
set(CPACK_PACKAGE_DIRECTORY ${PROJECT_BINARY_DIR}/packages)
set(CPACK_PACKAGE_CONTACT "The Hone project")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Tensor compiler and auto-tuner")
set(CPACK_STRIP_FILES ON)
set(CPACK_DEB_COMPONENT_INSTALL ON)
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_ENABLE_COMPONENT_DEPENDS ON)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
cmake_path(GET runtime PARENT_PATH CPACK_DEBIAN_PACKAGE_SHLIBDEPS_PRIVATE_DIRS)
set(CPACK_DEBIAN_CLIENT_PACKAGE_NAME hone)
set(CPACK_DEBIAN_CLIENT_PACKAGE_RECOMMENDS hone-server)
set(CPACK_DEBIAN_SERVER_PACKAGE_DEPENDS passwd)
set(CPACK_DEBIAN_SERVER_PACKAGE_CONTROL_EXTRA ${files}/postinst)
set(CPACK_DEBIAN_DEV_PACKAGE_DEPENDS "libabsl-dev, libgrpc++-dev, libprotobuf-dev, libssl-dev, protobuf-compiler-grpc")
include(CPack)
cpack_add_component(client DESCRIPTION "The command line, the manual, and hone_add_kernel for CMake.")
cpack_add_component(worker DESCRIPTION "Builds, checks and times kernels on this machine." DEPENDS client)
cpack_add_component(server DESCRIPTION "The compiler, the search and the records." DEPENDS worker)
cpack_add_component(dev DESCRIPTION "The client as a C++ library." DEPENDS client)
