# CUPTI is compiled against and never linked. The tests link these objects against a stand-in.
find_path(BACKPLANE_CUPTI_INCLUDE_DIR cupti_activity.h
  HINTS ${CUPTI_ROOT} ENV CUPTI_ROOT ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI
  PATH_SUFFIXES include DOC "The folder of CUPTI's headers, or OFF to build the cuda plugin without it")

add_library(cuda_profiling OBJECT)
target_include_directories(cuda_profiling PUBLIC ..)
target_link_libraries(cuda_profiling PUBLIC Backplane::plugin ${CMAKE_DL_LIBS})
set_target_properties(cuda_profiling PROPERTIES CXX_VISIBILITY_PRESET hidden)

if(BACKPLANE_CUPTI_INCLUDE_DIR)
  # Where the plugin looks if the loader does not find CUPTI by itself.
  find_file(BACKPLANE_CUPTI_LIBRARY libcupti.so.${CUDAToolkit_VERSION_MAJOR}
    HINTS ${BACKPLANE_CUPTI_INCLUDE_DIR}/.. ${CUDAToolkit_LIBRARY_DIR} PATH_SUFFIXES lib64 lib DOC "CUPTI's library")
  target_sources(cuda_profiling PRIVATE cupti.cpp tracing.cpp)
  target_include_directories(cuda_profiling SYSTEM PUBLIC ${BACKPLANE_CUPTI_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_compile_definitions(cuda_profiling PRIVATE
    BACKPLANE_CUPTI_LIBRARY="$<$<BOOL:${BACKPLANE_CUPTI_LIBRARY}>:${BACKPLANE_CUPTI_LIBRARY}>")
endif()

if(EXISTS ${BACKPLANE_CUPTI_INCLUDE_DIR}/cupti_range_profiler.h)
  target_sources(cuda_profiling PRIVATE counters.cpp metrics.cpp)
else()
  message(STATUS "The cuda plugin will have no counters: cupti_range_profiler.h was not found; set CUPTI_ROOT")
  target_sources(cuda_profiling PRIVATE absent.cpp)
endif()
