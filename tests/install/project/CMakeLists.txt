# A user's project, as scripts/try-install builds it. Only how it gets Backplane differs between the two ways.
cmake_minimum_required(VERSION 3.25)
project(User LANGUAGES ${LANGUAGES})

if(URL)
  include(FetchContent)
  FetchContent_Declare(Backplane GIT_REPOSITORY ${URL} GIT_TAG ${TAG}
    # Only for ccache's sake: the folders lie as they do in a checkout.
    SOURCE_DIR ${CLONE} BINARY_DIR ${CLONE}/build PATCH_COMMAND ${CMAKE_COMMAND} -E make_directory build)
  FetchContent_MakeAvailable(Backplane)
else()
  find_package(Backplane 0.0 REQUIRED)  # stands for any earlier release
  find_package(Backplane 0.1 REQUIRED)
endif()

backplane_add_plugin(tiny tiny.c)
install(TARGETS backplane-tiny DESTINATION ${BACKPLANE_PLUGIN_INSTALL_DIR})

if(CXX IN_LIST LANGUAGES)
  add_executable(app app.cpp)
  target_link_libraries(app PRIVATE Backplane::backplane Backplane::formats Backplane::solvers)

  # Only named, so that it is an error if one is missing.
  add_custom_target(others DEPENDS Backplane::network Backplane::program)
  file(GENERATE OUTPUT program CONTENT $<TARGET_FILE:Backplane::program>)
endif()

enable_testing()
