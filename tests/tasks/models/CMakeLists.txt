if(TARGET canopy_libtorch)
  canopy_test(models SOURCES graph_test.cpp operators_test.cpp LINK canopy_models)
endif()
