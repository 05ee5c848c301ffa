canopy_system_library(sodium sodium.h)

canopy_library(tasks
  SOURCES
    graph.cpp
    graph_builder.cpp
    graph_draft.cpp
    graph_file.cpp
    kind.cpp
    value.cpp
    wfformat.cpp
  PUBLIC canopy_base
  PRIVATE system::sodium)

add_subdirectory(basic)
add_subdirectory(vision)

canopy_library(builtin
  SOURCES builtin.cpp
  PUBLIC canopy_tasks
  PRIVATE
    canopy_basic)
