if(NOT TARGET backplane-cuda)
  return()
endif()

find_package(CUDAToolkit REQUIRED)
include(${PROJECT_SOURCE_DIR}/plugins/cuda/Language.cmake)

add_executable(cuda_benchmark heat_benchmark.cpp study_kernels.cu)
target_include_directories(cuda_benchmark PRIVATE ..)
target_link_libraries(cuda_benchmark PRIVATE Backplane::backplane)
add_dependencies(cuda_benchmark backplane-cuda)

if(BACKPLANE_CUDNN_INCLUDE_DIR AND BACKPLANE_CUDNN_LIBRARY)
  add_executable(cuda_conv_benchmark conv_benchmark.cpp cudnn_calls.cpp)
  target_include_directories(cuda_conv_benchmark PRIVATE ..)
  target_include_directories(cuda_conv_benchmark SYSTEM PRIVATE
    ${BACKPLANE_CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS})
  target_link_libraries(cuda_conv_benchmark PRIVATE Backplane::solvers ${BACKPLANE_CUDNN_LIBRARY})
  add_dependencies(cuda_conv_benchmark backplane-cuda)
endif()
