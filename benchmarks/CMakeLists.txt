find_package(OpenMP QUIET COMPONENTS CXX)
if(OpenMP_CXX_FOUND)
  add_library(cpu_baselines STATIC openmp/baselines.cpp)
  target_link_libraries(cpu_baselines PUBLIC OpenMP::OpenMP_CXX)
  # The baselines get every advantage of being compiled for this very machine.
  target_compile_options(cpu_baselines PRIVATE -O3 -march=native)
endif()

add_subdirectory(framework)
add_subdirectory(cpu)
add_subdirectory(openmp)
add_subdirectory(cuda)
add_subdirectory(kokkos)
add_subdirectory(peers)
