canopy_plugin(canopy_test_kinds test_kinds.cpp)

# One plug-in in plain C, and four ways for one to be faulty.
foreach(variant c_plugin no_entry wrong_version crash_at_load bad_name)
  canopy_plugin(canopy_test_${variant} c_plugin.c)
  string(TOUPPER ${variant} macro)
  target_compile_definitions(canopy_test_${variant} PRIVATE ${macro})
  list(APPEND c_plugins canopy_test_${variant})
endforeach()

canopy_library(probe_kinds SOURCES probe_kinds.cpp PUBLIC canopy_worker)
target_compile_options(canopy_probe_kinds PRIVATE -O0)
add_executable(probe_worker probe_worker.cpp)
target_link_libraries(probe_worker PRIVATE canopy_probe_kinds)

canopy_test(executors
  SOURCES executors_test.cpp workers_test.cpp
  LINK canopy_basic canopy_executors canopy_probe_kinds)
add_dependencies(executors_test probe_worker canopy_outliers canopy_test_kinds ${c_plugins})
