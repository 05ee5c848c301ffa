option(CANOPY_PYTHON "Build the Python package if Python's headers and nanobind are found" ON)
# No interpreter at hand could load a sanitized or a foreign extension.
if(NOT CANOPY_PYTHON OR CANOPY_CHECK OR CMAKE_CROSSCOMPILING)
  return()
endif()

find_package(Python 3.10 COMPONENTS Interpreter Development.Module OPTIONAL_COMPONENTS Development.SABIModule)
if(Python_FOUND)
  execute_process(COMMAND ${Python_EXECUTABLE} -m nanobind --cmake_dir
    OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE ERROR_QUIET)
  find_package(nanobind 2 CONFIG QUIET)
endif()
if(NOT nanobind_FOUND)
  if(SKBUILD)
    message(FATAL_ERROR "A wheel needs Python 3.10 or later with its headers (Debian: python3-dev)")
  endif()
  message(STATUS "Python's headers or nanobind were not found: building without the Python package")
  return()
endif()

# Debian's pyconfig.h includes a file from here, where the private toolchain does not look.
add_compile_options(-idirafter /usr/include)

set(package ${PROJECT_BINARY_DIR}/lib/python/canopy)
nanobind_add_module(_native STABLE_ABI NB_SUPPRESS_WARNINGS
  native/client.cpp
  native/graph_reader.cpp
  native/interpreter.cpp
  native/module.cpp
  native/worker.cpp)
target_compile_definitions(_native PRIVATE CANOPY_VERSION="${PROJECT_VERSION}")
target_link_libraries(_native PRIVATE canopy_client canopy_vision_kinds canopy_worker)
target_link_options(_native PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(_native PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${package})
if(CANOPY_BUNDLE_FROM)
  set_target_properties(_native PROPERTIES INSTALL_RPATH $ORIGIN/_libs)
endif()
add_dependencies(programs _native)

# In the build folder the package is links, so that an edit needs no build.
file(GLOB sources CONFIGURE_DEPENDS canopy/*.py canopy/*.pyi canopy/py.typed)
file(MAKE_DIRECTORY ${package})
foreach(source IN LISTS sources)
  cmake_path(GET source FILENAME name)
  file(CREATE_LINK ${source} ${package}/${name} SYMBOLIC)
endforeach()
file(CREATE_LINK ../../../bin ${package}/bin SYMBOLIC)

# A prefix has the package in it; a wheel is the package, with the prefix in it.
if(SKBUILD)
  set(package_folder .)
  set(package_from_programs ..)
  set(default_python python3)
else()
  set(package_folder lib/python/canopy)
  set(package_from_programs ../${package_folder})
  set(default_python ${Python_EXECUTABLE})
  install(FILES ${package}/bin DESTINATION ${package_folder})
endif()
configure_file(canopy-python.in ${PROJECT_BINARY_DIR}/bin/canopy-python @ONLY)
install(PROGRAMS ${PROJECT_BINARY_DIR}/bin/canopy-python DESTINATION bin)
install(FILES ${sources} DESTINATION ${package_folder})
install(TARGETS _native LIBRARY DESTINATION ${package_folder})
