canopy_library(messages SOURCES report.cpp PUBLIC canopy_tasks)
