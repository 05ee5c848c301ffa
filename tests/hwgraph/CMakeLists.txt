canopy_test(hwgraph
  SOURCES
    hardware_test.cpp
    topology_test.cpp
  LINK canopy_hwgraph)
