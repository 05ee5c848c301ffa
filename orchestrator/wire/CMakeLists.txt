canopy_system_library(zmq zmq.hpp)
find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)

set(schema_header ${PROJECT_BINARY_DIR}/generated/orchestrator/wire/messages_generated.h)
get_filename_component(schema_folder ${schema_header} DIRECTORY)
add_custom_command(OUTPUT ${schema_header}
  COMMAND ${FLATC} --cpp --scoped-enums -o ${schema_folder} ${CMAKE_CURRENT_SOURCE_DIR}/messages.fbs
  DEPENDS messages.fbs)
add_custom_target(wire_schema_header DEPENDS ${schema_header})
add_dependencies(generated wire_schema_header)

add_library(canopy_wire_schema INTERFACE)
target_include_directories(canopy_wire_schema SYSTEM INTERFACE
  ${PROJECT_BINARY_DIR}/generated ${FLATBUFFERS_INCLUDE_DIR})
add_dependencies(canopy_wire_schema wire_schema_header)

canopy_library(wire
  SOURCES
    address.cpp
    bundle.cpp
    decode.cpp
    dialer.cpp
    encode.cpp
    gatekeeper.cpp
    home.cpp
    hub.cpp
    kept_inputs.cpp
    keys.cpp
    listener.cpp
    outbox.cpp
    parcel.cpp
    poller.cpp
    store.cpp
    token.cpp
    transport.cpp
    uplink.cpp
  PUBLIC canopy_messages canopy_process system::zmq
  PRIVATE canopy_wire_schema system::sodium)
