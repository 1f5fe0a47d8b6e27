find_package(CLI11 REQUIRED)
find_package(fmt REQUIRED)

add_executable(backplane_cli
  cells.cpp
  command_line.cpp
  compare.cpp
  conv.cpp
  conv_tables.cpp
  destination.cpp
  devices.cpp
  heat.cpp
  infer.cpp
  main.cpp
  network_tables.cpp
  numbers.cpp
  options.cpp
  profile_tables.cpp
  profiling.cpp
  progress_bar.cpp
  report.cpp
  result_tables.cpp
  run_options.cpp
  sweep.cpp
  table.cpp
  train.cpp
  workloads.cpp)
set_target_properties(backplane_cli PROPERTIES OUTPUT_NAME backplane)
target_link_libraries(backplane_cli PRIVATE Backplane::network Backplane::solvers CLI11::CLI11 fmt::fmt)

# All that scripts/run needs.
add_custom_target(backplane_program)
add_dependencies(backplane_program backplane_cli backplane_plugins)
