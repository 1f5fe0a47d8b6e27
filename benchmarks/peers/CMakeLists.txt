if(NOT TARGET cpu_baselines OR NOT TARGET backplane_network)
  return()
endif()

add_executable(contestant contestant.cpp)
target_include_directories(contestant PRIVATE ..)
target_link_libraries(contestant PRIVATE Backplane::network Backplane::solvers Backplane::formats cpu_baselines)

add_executable(bare_context bare_context.cpp)
target_link_libraries(bare_context PRIVATE ${CMAKE_DL_LIBS})
target_link_options(bare_context PRIVATE -Wl,--as-needed)

# What run.sh needs.
add_custom_target(peer_benchmarks)
add_dependencies(peer_benchmarks contestant bare_context backplane_program)
if(TARGET cuda_conv_benchmark)
  add_dependencies(peer_benchmarks cuda_conv_benchmark)
endif()
