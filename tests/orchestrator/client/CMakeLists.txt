canopy_test(client SOURCES client_test.cpp LINK canopy_client canopy_client_commands)
