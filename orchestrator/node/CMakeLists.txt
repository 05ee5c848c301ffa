add_subdirectory(calibration)
add_subdirectory(worker)

# SQLite itself is loaded when a journal is first used.
find_path(SQLITE_INCLUDE_DIR sqlite3.h REQUIRED)
canopy_library(journal SOURCES journal_file.cpp sqlite.cpp PUBLIC canopy_wire PRIVATE ${CMAKE_DL_LIBS})
target_include_directories(canopy_journal SYSTEM PRIVATE ${SQLITE_INCLUDE_DIR})

canopy_library(node
  SOURCES journal_thread.cpp knowledge.cpp node.cpp pacer.cpp pending_run.cpp policy_channel.cpp policy_driver.cpp
    reconfigurer.cpp setup.cpp shelf_files.cpp shelf_keeper.cpp
  PUBLIC canopy_hwgraph canopy_messages
  PRIVATE canopy_builtin canopy_calibration canopy_core canopy_executors canopy_journal canopy_wire)
