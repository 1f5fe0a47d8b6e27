# A sanitized library cannot be linked by a plain project, and a cross-built one cannot be run.
if(BACKPLANE_SANITIZE OR CMAKE_CROSSCOMPILING OR NOT PROJECT_IS_TOP_LEVEL)
  return()
endif()

# For the linter.
add_library(users_app OBJECT project/app.cpp)
target_link_libraries(users_app PRIVATE Backplane::solvers)

function(try_install name part)
  add_test(NAME Install.${name} COMMAND ${PROJECT_SOURCE_DIR}/scripts/try-install --build ${PROJECT_BINARY_DIR} ${part})
  # Installing writes a manifest into the build folder, and CPack its own folders.
  set_tests_properties(Install.${name} PROPERTIES RESOURCE_LOCK install)
endfunction()

try_install(MovedTreeFindsItsOwnLibrariesAndPlugins tree)
try_install(TarballRunsWhereItIsUnpacked tarball)
try_install(FindPackageServesCxxProgramsAndCPlugins find-package)
if(BACKPLANE_SHLIBDEPS)
  try_install(DebRequiresNoOptionalLibrary deb)
endif()
