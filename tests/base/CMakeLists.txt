canopy_test(base SOURCES base_test.cpp LINK canopy_base)
