if(TARGET canopy_fitting)
  canopy_test(fitting SOURCES fit_test.cpp rules_test.cpp LINK canopy_fitting)
endif()
