canopy_library(hub
  SOURCES
    detr.cpp
    hub.cpp
    resnet.cpp
    safetensors.cpp
    student.cpp
  PUBLIC canopy_card canopy_models
  PRIVATE canopy_process)
