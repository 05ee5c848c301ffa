if(TARGET canopy_detection AND TARGET canopy_libtorch)
  canopy_test(detection SOURCES detection_test.cpp LINK canopy_detection)
  canopy_test(detection_accuracy SOURCES accuracy_test.cpp LINK canopy_detection)
endif()
