# What `cmake --install` installs, in the components library, gate and (for the wheel alone) python.

include(GNUInstallDirs)
include(CMakePackageConfigHelpers)

set(package_folder ${CMAKE_INSTALL_LIBDIR}/cmake/thinmm)
# Linked as it will be installed. Otherwise CMake makes room in RUNPATH with empty entries, which mean the current folder.
set(linked_as_installed INSTALL_RPATH_USE_LINK_PATH ON BUILD_WITH_INSTALL_RPATH ON)
set_target_properties(thinmm PROPERTIES ${linked_as_installed})
set_target_properties(thinmm_headers PROPERTIES EXPORT_NAME headers)
install(TARGETS thinmm thinmm_headers EXPORT thinmm COMPONENT library INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
install(DIRECTORY kernels/include/thinmm TYPE INCLUDE COMPONENT library)
install(FILES LICENSE TYPE DOC COMPONENT library)
install(EXPORT thinmm NAMESPACE thinmm:: FILE thinmm-config.cmake DESTINATION ${package_folder} COMPONENT library)
write_basic_package_version_file(thinmm-config-version.cmake COMPATIBILITY SameMajorVersion)
install(FILES ${PROJECT_BINARY_DIR}/thinmm-config-version.cmake DESTINATION ${package_folder} COMPONENT library)

configure_file(cmake/InstallWheel.cmake.in install_wheel.cmake @ONLY)
install(SCRIPT ${PROJECT_BINARY_DIR}/install_wheel.cmake COMPONENT python EXCLUDE_FROM_ALL)
add_custom_target(wheel_contents)
add_dependencies(wheel_contents thinmm)

if(NOT THINMM_BUILD_GATE)
  return()
endif()
add_dependencies(wheel_contents thinmm_cli)

# Installs a target and, in turn, what add_dependencies() or the linker says that it needs at run time.
function(thinmm_install_with_needs target)
  get_property(seen GLOBAL PROPERTY thinmm_installed)
  if(NOT TARGET ${target} OR target STREQUAL "thinmm" OR target IN_LIST seen)
    return()
  endif()
  get_target_property(imported ${target} IMPORTED)
  if(imported)
    return()
  endif()
  set_property(GLOBAL APPEND PROPERTY thinmm_installed ${target})
  get_target_property(type ${target} TYPE)
  if(type MATCHES "^(EXECUTABLE|SHARED_LIBRARY|MODULE_LIBRARY)$")
    set_target_properties(${target} PROPERTIES ${linked_as_installed}
                          INSTALL_RPATH "$ORIGIN;$ORIGIN/../${CMAKE_INSTALL_LIBDIR};$ORIGIN/../lib")
    install(TARGETS ${target} COMPONENT gate)
  endif()
  get_property(added TARGET ${target} PROPERTY MANUALLY_ADDED_DEPENDENCIES)
  get_property(linked TARGET ${target} PROPERTY LINK_LIBRARIES)
  foreach(need IN LISTS added linked)
    thinmm_install_with_needs(${need})
  endforeach()
endfunction()

thinmm_install_with_needs(thinmm_cli)
install(DIRECTORY ${PROJECT_BINARY_DIR}/share/ DESTINATION share COMPONENT gate PATTERN __pycache__ EXCLUDE)
install(DIRECTORY examples/ DESTINATION share/thinmm/examples COMPONENT gate
        PATTERN __pycache__ EXCLUDE PATTERN CMakeLists.txt EXCLUDE)
