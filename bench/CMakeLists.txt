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
