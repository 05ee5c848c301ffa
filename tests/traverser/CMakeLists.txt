canopy_test(traverser
  SOURCES
    plain_solver.cpp
    prediction_test.cpp
    traverser_test.cpp
  LINK canopy_basic canopy_traverser)
target_link_options(traverser_test PRIVATE LINKER:--wrap=realloc)
