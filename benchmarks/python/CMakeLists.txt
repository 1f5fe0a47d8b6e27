# For call_benchmark.py, which loads it.
if(TARGET backplane_python)
  add_library(direct_calls MODULE direct_calls.cpp)
  target_link_libraries(direct_calls PRIVATE Backplane::solvers)
  set_target_properties(direct_calls PROPERTIES LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
endif()
