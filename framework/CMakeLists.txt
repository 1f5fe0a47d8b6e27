# The headers that a plugin needs. It links nothing of Backplane's.
add_library(backplane_plugin_headers INTERFACE)
add_library(Backplane::plugin ALIAS backplane_plugin_headers)
target_include_directories(backplane_plugin_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
# A folder that has only C would be refused any feature of C++.
target_compile_features(backplane_plugin_headers INTERFACE $<$<BOOL:$<CXX_COMPILER_ID>>:cxx_std_17>)

find_package(Threads REQUIRED)
find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)
find_package(Boost 1.74 CONFIG REQUIRED)

add_library(backplane SHARED
  child_process.cpp
  compare/compare.cpp
  compare/registry.cpp
  compare/worker.cpp
  compare/workers.cpp
  loading/backends.cpp
  loading/contract.cpp
  loading/device.cpp
  loading/discovery.cpp
  loading/doctor/causes.cpp
  loading/doctor/diagnosis.cpp
  loading/doctor/json.cpp
  loading/doctor/search.cpp
  loading/elf_file.cpp
  loading/host_services.cpp
  loading/plugin.cpp
  loading/probe/child.cpp
  loading/probe/parent.cpp
  loading/probe/transcript.cpp
  loading/verdicts.cpp
  machine.cpp
  operations/conv.cpp
  operations/conv_eager.cpp
  operations/copy.cpp
  operations/heat.cpp
  operations/layers.cpp
  operations/operation.cpp
  operations/own_kernel.cpp
  operations/plan_state.cpp
  operations/pool.cpp
  operations/registry.cpp
  operations/tuning.cpp
  operations/validation.cpp
  peak/host_arithmetic.cpp
  peak/host_memory.cpp
  peak/peak.cpp
  peak/team.cpp
  profiling/clocks.cpp
  profiling/kernel_log.cpp
  profiling/nvtx.cpp
  profiling/perf_counters.cpp
  profiling/perf_events.cpp
  profiling/plugin_tables.cpp
  profiling/profiler.cpp
  profiling/recorder.cpp
  profiling/scopes.cpp
  profiling/thread_scopes.cpp
  profiling/trace.cpp
  report/conclusion.cpp
  report/difference.cpp
  report/json.cpp
  report/profile_json.cpp
  report/result.cpp
  report/warnings.cpp
  stop.cpp
  tensor/adoption.cpp
  tensor/array.cpp
  tensor/buffer.cpp
  tensor/dims.cpp
  tensor/layout.cpp
  tensor/tensor.cpp
  tensor/transfer.cpp
  tensor/type.cpp
  text.cpp
  timing/batches.cpp
  timing/conditions.cpp
  timing/measure.cpp
  timing/measurement.cpp
  timing/phase_clock.cpp
  timing/statistics.cpp)
add_library(Backplane::backplane ALIAS backplane)
target_include_directories(backplane PRIVATE .)
target_compile_features(backplane PUBLIC cxx_std_20)
target_link_libraries(backplane
  PUBLIC Backplane::plugin
  PRIVATE Boost::headers ${CMAKE_DL_LIBS} fmt::fmt nlohmann_json::nlohmann_json Threads::Threads)
# On std::filesystem Boost.DLL is header-only, so the program needs no Boost to run.
target_compile_definitions(backplane PRIVATE BOOST_DLL_USE_STD_FS)
# Calls within the library go direct, which keeps dispatch short.
target_compile_options(backplane PRIVATE -fno-semantic-interposition)
target_link_options(backplane PRIVATE LINKER:-Bsymbolic-functions)
# It measures the memory, and must not measure the build.
set_source_files_properties(peak/host_memory.cpp PROPERTIES COMPILE_OPTIONS "-O3;-fno-sanitize=all")
set_source_files_properties(machine.cpp PROPERTIES COMPILE_DEFINITIONS
  "BACKPLANE_VERSION=\"${PROJECT_VERSION}\";BACKPLANE_BUILD_TYPE=\"$<CONFIG>\";\
BACKPLANE_COMPILER=\"${CMAKE_CXX_COMPILER_ID} ${CMAKE_CXX_COMPILER_VERSION}\"")

add_subdirectory(loading/probe)
add_subdirectory(profiling/nvtx)
include(report/Sources.cmake)
include(graph/Sources.cmake)
set_property(SOURCE tensor/array.cpp tensor/dims.cpp tensor/layout.cpp APPEND PROPERTY
  COMPILE_OPTIONS ${BACKPLANE_HOT_LOOP_OPTIONS})
