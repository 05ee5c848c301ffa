canopy_library(test_cluster SOURCES cluster.cpp PUBLIC canopy_builtin canopy_sim canopy_test_support)
target_compile_options(canopy_test_cluster PRIVATE -O0)

canopy_test(core
  SOURCES admission_test.cpp placement_test.cpp prediction_test.cpp recovery_test.cpp runs_test.cpp
  LINK canopy_test_cluster)
canopy_test(recovery SOURCES detached_test.cpp retries_test.cpp workflows_test.cpp LINK canopy_test_cluster)
set_target_properties(recovery_test PROPERTIES UNITY_BUILD ON)
canopy_test(checkpoints SOURCES checkpoints_test.cpp LINK canopy_test_cluster)
canopy_test(tree
  SOURCES inbound_test.cpp membership_test.cpp privacy_test.cpp pruning_test.cpp
  LINK canopy_test_cluster)
set_target_properties(tree_test PROPERTIES UNITY_BUILD ON)
canopy_test(activity SOURCES activity_test.cpp LINK canopy_test_cluster)
canopy_test(energy SOURCES energy_test.cpp LINK canopy_test_cluster)
canopy_test(evolution SOURCES evolution_test.cpp LINK canopy_evolution_protocol canopy_test_cluster)
canopy_test(retrainings SOURCES retraining_pool_test.cpp LINK canopy_test_cluster)
canopy_test(robustness SOURCES limits_test.cpp outages_test.cpp LINK canopy_test_cluster)
canopy_test(variants SOURCES variants_test.cpp LINK canopy_test_cluster)
