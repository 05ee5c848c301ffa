canopy_system_library(hwloc hwloc.h)
find_path(BOOST_GRAPH_INCLUDE_DIR boost/graph/adjacency_list.hpp REQUIRED)

# The device models are built in, so that the program runs from any folder.
file(GLOB data_files CONFIGURE_DEPENDS
  ${PROJECT_SOURCE_DIR}/topologies/kinds.yaml ${PROJECT_SOURCE_DIR}/topologies/devices/*.yaml)
set(embedded ${CMAKE_CURRENT_BINARY_DIR}/embedded_files.inc)
add_custom_command(OUTPUT ${embedded}
  COMMAND ${CMAKE_COMMAND} "-DFILES=${data_files}" -DOUTPUT=${embedded} -P ${CMAKE_CURRENT_SOURCE_DIR}/embed.cmake
  DEPENDS ${data_files} embed.cmake
  VERBATIM)
add_custom_target(embedded_topologies DEPENDS ${embedded})
add_dependencies(generated embedded_topologies)

canopy_library(hwgraph
  SOURCES
    allowance.cpp
    catalogue.cpp
    declared.cpp
    discovery.cpp
    hardware.cpp
    hwgraph.cpp
    names.cpp
    render.cpp
    topology.cpp
  PUBLIC canopy_base
  PRIVATE system::hwloc)
target_include_directories(canopy_hwgraph PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(canopy_hwgraph SYSTEM PRIVATE ${BOOST_GRAPH_INCLUDE_DIR})
add_dependencies(canopy_hwgraph embedded_topologies)
