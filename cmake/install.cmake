# What `cmake --install` gives: the command, and a shared library for find_package(Steppe) that hides its LLVM.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

# The public functions lie in these three. They are linked as objects, since the symbols of archives are hidden.
add_library(steppe_shared SHARED $<TARGET_OBJECTS:steppe_base> $<TARGET_OBJECTS:steppe_runtime>
  $<TARGET_OBJECTS:steppe_compiler>)
target_link_libraries(steppe_shared PRIVATE steppe_compiler)
target_compile_features(steppe_shared INTERFACE cxx_std_20)
set(library_exports "${PROJECT_SOURCE_DIR}/cmake/library_exports.map")
target_link_options(steppe_shared PRIVATE "LINKER:--version-script=${library_exports}" LINKER:--no-undefined)
set_target_properties(steppe_shared PROPERTIES OUTPUT_NAME steppe EXPORT_NAME steppe LINK_DEPENDS "${library_exports}"
  VERSION ${PROJECT_VERSION} SOVERSION ${PROJECT_VERSION_MAJOR}.${PROJECT_VERSION_MINOR})

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/Steppe)
write_basic_package_version_file(SteppeConfigVersion.cmake COMPATIBILITY AnyNewerVersion)
install(TARGETS steppe_shared EXPORT Steppe LIBRARY COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY include/steppe TYPE INCLUDE COMPONENT library)
install(EXPORT Steppe NAMESPACE Steppe:: FILE SteppeConfig.cmake DESTINATION ${package_folder} COMPONENT library)
install(FILES ${PROJECT_BINARY_DIR}/SteppeConfigVersion.cmake DESTINATION ${package_folder} COMPONENT library)
install(TARGETS steppe RUNTIME COMPONENT command)
