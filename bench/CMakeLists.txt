add_executable(bench-driver canopy_subject.cpp driver.cpp zeromq_subject.cpp)
target_link_libraries(bench-driver PRIVATE canopy_client canopy_node system::zmq)
add_executable(bench-traverser traverser_workload.cpp)
target_link_libraries(bench-traverser PRIVATE canopy_traverser)
add_dependencies(benchmarks bench-driver bench-traverser)
add_subdirectory(placement)

add_subdirectory(drift)
add_subdirectory(evolution)
add_subdirectory(fog)

add_executable(bench-scale scale_driver.cpp)
target_link_libraries(bench-scale PRIVATE canopy_sim)
add_dependencies(benchmarks bench-scale)

add_executable(bench-admission admission_driver.cpp)
target_link_libraries(bench-admission PRIVATE canopy_sim)
add_dependencies(benchmarks bench-admission)

add_executable(bench-commands command_driver.cpp)
target_link_libraries(bench-commands PRIVATE canopy_client canopy_hwgraph canopy_worker)
add_dependencies(benchmarks bench-commands)

if(TARGET canopy_detection)
  add_executable(bench-frame frame_driver.cpp)
  target_link_libraries(bench-frame PRIVATE canopy_client canopy_detection canopy_vision_kinds)
  add_dependencies(benchmarks bench-frame)
endif()
