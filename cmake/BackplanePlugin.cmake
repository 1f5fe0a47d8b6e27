# backplane_add_plugin(NAME SOURCE...) builds libbackplane-NAME.so as the target backplane-NAME.
#
# The library exports one symbol, so that what it links statically cannot clash with another plugin,
# and is never unloaded, because thread pools and drivers crash at exit if it is.
function(backplane_add_plugin name)
  set(target backplane-${name})
  set(exports ${CMAKE_CURRENT_FUNCTION_LIST_DIR}/plugin.map)
  add_library(${target} MODULE ${ARGN})
  target_link_libraries(${target} PRIVATE Backplane::plugin)
  target_link_options(${target} PRIVATE LINKER:--version-script=${exports} LINKER:-z,nodelete LINKER:-z,defs)
  set_target_properties(${target} PROPERTIES
    PREFIX lib
    DEBUG_POSTFIX ""
    LINK_DEPENDS ${exports}
    C_VISIBILITY_PRESET hidden
    CXX_VISIBILITY_PRESET hidden
    CUDA_VISIBILITY_PRESET hidden)
endfunction()
