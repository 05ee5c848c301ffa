canopy_test(fog SOURCES fog_test.cpp LINK canopy_fog)
