canopy_test(basic_kinds SOURCES basic_test.cpp LINK canopy_basic)
