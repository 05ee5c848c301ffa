canopy_test(sim SOURCES simulator_test.cpp LINK canopy_test_cluster)
canopy_test(seeded_faults SOURCES seeded_faults_test.cpp LINK canopy_sim)
