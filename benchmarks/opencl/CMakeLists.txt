if(NOT TARGET backplane-opencl OR NOT TARGET cpu_baselines)
  return()
endif()

add_executable(opencl_benchmark heat_benchmark.cpp)
target_include_directories(opencl_benchmark PRIVATE ..)
target_link_libraries(opencl_benchmark PRIVATE Backplane::backplane cpu_baselines)
add_dependencies(opencl_benchmark backplane-opencl)
