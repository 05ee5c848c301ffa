canopy_test(graph SOURCES graph_test.cpp LINK canopy_tasks)
