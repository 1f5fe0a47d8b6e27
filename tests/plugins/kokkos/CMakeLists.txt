get_target_property(plugin backplane_plugins MANUALLY_ADDED_DEPENDENCIES)
list(FILTER plugin INCLUDE REGEX "^backplane-kokkos-")
if(NOT plugin OR NOT TARGET backplane-reference)
  return()
endif()

backplane_add_test(kokkos_tests device_test.cpp)
target_link_libraries(kokkos_tests PRIVATE test_support)

# The Kokkos of this build, which the test must find again.
if(Kokkos_DIR)
  set(kokkos -DKokkos_DIR=${Kokkos_DIR})
else()
  set(kokkos "")
endif()
string(REPLACE "backplane-" "" backend ${plugin})
add_test(NAME Kokkos.BuildsAloneAgainstAnInstalledBackplane
  COMMAND ${CMAKE_COMMAND}
    -Dbuild=${PROJECT_BINARY_DIR} -Dsource=${PROJECT_SOURCE_DIR}/plugins/kokkos
    -Dscratch=${CMAKE_CURRENT_BINARY_DIR}/alone
    -Dgenerator=${CMAKE_GENERATOR} -Dcompiler=${CMAKE_CXX_COMPILER} -Dbackend=${backend} -Doption=${kokkos}
    -Dbindir=${CMAKE_INSTALL_BINDIR} -Dlibdir=${CMAKE_INSTALL_LIBDIR}
    -P ${CMAKE_CURRENT_SOURCE_DIR}/../build_alone.cmake)
set_tests_properties(Kokkos.BuildsAloneAgainstAnInstalledBackplane PROPERTIES
  SKIP_REGULAR_EXPRESSION "Built, but not run")
