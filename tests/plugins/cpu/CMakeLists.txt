if(NOT TARGET backplane-cpu OR NOT TARGET backplane-reference)
  return()
endif()

backplane_add_test(cpu_tests conv_test.cpp)
target_link_libraries(cpu_tests PRIVATE test_support)

# oneDNN reads its limit once in a process, and has other kernels below AVX-512.
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_test(NAME Cpu.PassesWithAvx2Only COMMAND cpu_tests)
  set_tests_properties(Cpu.PassesWithAvx2Only PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()

backplane_add_test(cpu_layer_tests layers_test.cpp ../openmp/layer_cases.cpp)
target_link_libraries(cpu_layer_tests PRIVATE Backplane::backplane)
add_dependencies(cpu_layer_tests backplane-cpu backplane-reference)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL "x86_64")
  add_test(NAME CpuLayers.PassWithAvx2Only COMMAND cpu_layer_tests)
  set_tests_properties(CpuLayers.PassWithAvx2Only PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=AVX2)
endif()
