canopy_test(predictors SOURCES profile_predictor_test.cpp LINK canopy_predictors)
canopy_test(laws SOURCES laws_test.cpp LINK canopy_traverser)
