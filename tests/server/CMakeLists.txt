hone_test(server_test hone_server)
add_dependencies(server_test hone hone-server hone-worker)
