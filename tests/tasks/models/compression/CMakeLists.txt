if(TARGET canopy_libtorch)
  canopy_test(compression SOURCES compression_test.cpp LINK canopy_compression)
endif()
