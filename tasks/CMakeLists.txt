canopy_system_library(sodium sodium.h)

canopy_library(tasks
  SOURCES graph.cpp kind.cpp value.cpp
  PUBLIC canopy_base
  PRIVATE system::sodium)
