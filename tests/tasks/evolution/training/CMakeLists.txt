if(TARGET canopy_retraining AND TARGET canopy_libtorch)
  canopy_test(training SOURCES training_test.cpp LINK canopy_retraining)
endif()
