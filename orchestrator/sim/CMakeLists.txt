canopy_library(sim
  SOURCES
    channel.cpp
    conditions.cpp
    disk.cpp
    executors.cpp
    job_planner.cpp
    links.cpp
    message_counter.cpp
    play.cpp
    profiles.cpp
    scenario.cpp
    simulator.cpp
    site.cpp
  PUBLIC canopy_core
  PRIVATE canopy_builtin)
