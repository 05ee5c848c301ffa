canopy_library(vision_source SOURCES source.cpp PUBLIC canopy_base)

# Only canopy-model reads frames.
if(TARGET canopy_models)
  canopy_system_library(avcodec libavcodec/avcodec.h)
  canopy_system_library(avdevice libavdevice/avdevice.h)
  canopy_system_library(avformat libavformat/avformat.h)
  canopy_system_library(avutil libavutil/avutil.h)
  canopy_system_library(swscale libswscale/swscale.h)

  canopy_library(vision
    SOURCES
      demuxer.cpp
      drawing.cpp
      ffmpeg.cpp
      frames.cpp
      image.cpp
      jpeg_colours.cpp
      live_feed.cpp
      resize.cpp
      video.cpp
    PUBLIC canopy_tasks
    PRIVATE canopy_vision_source system::avformat system::avcodec system::swscale system::avutil)
  set_source_files_properties(jpeg_colours.cpp resize.cpp PROPERTIES COMPILE_OPTIONS -O3)

  # libavdevice and all that it loads would slow every start.
  canopy_module(cameras canopy_vision SOURCES camera_module.cpp LINK system::avdevice system::avformat)
endif()

add_subdirectory(detection)
add_subdirectory(kinds)
if(TARGET canopy_models)
  add_subdirectory(hub)
endif()
