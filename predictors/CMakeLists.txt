canopy_library(predictors
  SOURCES
    profile_predictor.cpp
  PUBLIC canopy_base)
