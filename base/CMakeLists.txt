canopy_library(base
  SOURCES files.cpp json.cpp long_lists.cpp module.cpp printable.cpp units.cpp yaml.cpp yaml_parse.cpp yaml_values.cpp
  PUBLIC fmt::fmt Threads::Threads
  PRIVATE nlohmann_json::nlohmann_json yaml-cpp::yaml-cpp ${CMAKE_DL_LIBS})
