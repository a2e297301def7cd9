# The extension steppe._native, which also holds the command line and the JAX plugin.
find_package(Python 3.11 REQUIRED COMPONENTS Interpreter Development.Module NumPy)
execute_process(COMMAND "${Python_EXECUTABLE}" -m nanobind --cmake_dir
  OUTPUT_VARIABLE nanobind_ROOT OUTPUT_STRIP_TRAILING_WHITESPACE COMMAND_ERROR_IS_FATAL ANY)
find_package(nanobind CONFIG REQUIRED)

file(GLOB python_sources CONFIGURE_DEPENDS src/python/*.cc)
nanobind_add_module(steppe_python NOMINSIZE NOSTRIP NB_SUPPRESS_WARNINGS ${python_sources})
target_link_libraries(steppe_python PRIVATE steppe_cli steppe_pjrt Python::NumPy)

set(exports "${PROJECT_SOURCE_DIR}/src/python/exports.map")
target_link_options(steppe_python PRIVATE "LINKER:--version-script=${exports}")
set_target_properties(steppe_python PROPERTIES OUTPUT_NAME _native LINK_DEPENDS "${exports}")
install(TARGETS steppe_python LIBRARY DESTINATION steppe COMPONENT python)
