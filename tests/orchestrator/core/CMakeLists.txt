canopy_test(core SOURCES cluster.cpp core_test.cpp LINK canopy_builtin canopy_core)
