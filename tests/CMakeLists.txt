find_package(GTest CONFIG REQUIRED)

canopy_library(test_support SOURCES support/support.cpp PUBLIC canopy_base GTest::gmock_main GTest::gmock)
set_source_files_properties(support/support.cpp PROPERTIES COMPILE_DEFINITIONS
  "CANOPY_SOURCE_DIR=\"${PROJECT_SOURCE_DIR}\";CANOPY_BUILD_DIR=\"${PROJECT_BINARY_DIR}\"")

file(GLOB_RECURSE suites CONFIGURE_DEPENDS */CMakeLists.txt)
foreach(suite ${suites})
  get_filename_component(folder ${suite} DIRECTORY)
  if(NOT folder STREQUAL CMAKE_CURRENT_SOURCE_DIR)
    add_subdirectory(${folder})
  endif()
endforeach()
