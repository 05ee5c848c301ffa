canopy_test(node SOURCES node_test.cpp pacer_test.cpp LINK canopy_node)
canopy_test(journal SOURCES journal_test.cpp LINK canopy_journal canopy_node)
canopy_test(gpu_sharing SOURCES gpu_sharing_test.cpp LINK canopy_calibration canopy_executors canopy_test_cluster)
