add_subdirectory(plugin)
add_subdirectory(embedded)
