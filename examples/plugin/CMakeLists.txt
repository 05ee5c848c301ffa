canopy_plugin(canopy_outliers outliers.cpp)
add_dependencies(programs canopy_outliers)
