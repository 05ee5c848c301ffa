canopy_test(node SOURCES node_test.cpp LINK canopy_node)
