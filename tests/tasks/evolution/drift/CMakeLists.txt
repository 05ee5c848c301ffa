canopy_test(drift SOURCES drift_test.cpp LINK canopy_drift)
if(TARGET canopy_drift_observer)
  canopy_test(drift_observer SOURCES observer_test.cpp LINK canopy_drift_footage)
endif()
