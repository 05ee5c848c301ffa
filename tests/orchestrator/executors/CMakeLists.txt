canopy_plugin(canopy_test_kinds test_kinds.cpp)
