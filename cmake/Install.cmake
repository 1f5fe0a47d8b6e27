# `cmake --install`: a tree that works wherever it is moved, and a CMake package to build against it.
include(CMakePackageConfigHelpers)
include(GNUInstallDirs)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/Backplane)
set(libraries backplane backplane_formats backplane_network backplane_solvers)
get_target_property(plugins backplane_plugins MANUALLY_ADDED_DEPENDENCIES)

file(RELATIVE_PATH bin_to_lib ${CMAKE_INSTALL_FULL_BINDIR} ${CMAKE_INSTALL_FULL_LIBDIR})
set_property(TARGET backplane_cli APPEND PROPERTY INSTALL_RPATH $ORIGIN/${bin_to_lib})
set_property(TARGET ${libraries} APPEND PROPERTY INSTALL_RPATH $ORIGIN)

# The package has the names of the aliases that the build uses, and the installed headers.
set_target_properties(backplane_plugin_headers PROPERTIES EXPORT_NAME plugin)
set_target_properties(backplane_formats PROPERTIES EXPORT_NAME formats)
set_target_properties(backplane_network PROPERTIES EXPORT_NAME network)
set_target_properties(backplane_solvers PROPERTIES EXPORT_NAME solvers)
install(DIRECTORY framework/include/ formats/include/ solvers/include/ TYPE INCLUDE)

install(TARGETS backplane_cli)
install(TARGETS backplane_plugin_headers ${libraries} EXPORT BackplaneTargets
        INCLUDES DESTINATION ${CMAKE_INSTALL_INCLUDEDIR})
if(plugins)
  # Beside libbackplane, which looks for them there. They keep the way to vendors' libraries.
  set_target_properties(${plugins} PROPERTIES INSTALL_RPATH_USE_LINK_PATH ON)
  install(TARGETS ${plugins} LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()
if(TARGET backplane_nvtx)
  install(TARGETS backplane_nvtx LIBRARY DESTINATION ${CMAKE_INSTALL_LIBDIR})
endif()

configure_package_config_file(cmake/BackplaneConfig.cmake.in package/BackplaneConfig.cmake
                              INSTALL_DESTINATION ${package_dir} NO_SET_AND_CHECK_MACRO)
write_basic_package_version_file(package/BackplaneConfigVersion.cmake COMPATIBILITY SameMinorVersion)
install(EXPORT BackplaneTargets NAMESPACE Backplane:: DESTINATION ${package_dir})
install(FILES ${PROJECT_BINARY_DIR}/package/BackplaneConfig.cmake
              ${PROJECT_BINARY_DIR}/package/BackplaneConfigVersion.cmake
              cmake/BackplanePlugin.cmake cmake/plugin.map
        DESTINATION ${package_dir})
install(FILES LICENSE DESTINATION ${CMAKE_INSTALL_DATADIR}/doc/backplane)
