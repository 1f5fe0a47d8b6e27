# Real files with the ailments that `backplane doctor` knows. Tests copy them under the names that they need.

function(add_stand_in name soname)
  add_library(${name} SHARED stand_in.c)
  set_target_properties(${name} PROPERTIES
    NO_SONAME ON PREFIX "" OUTPUT_NAME ${soname} SUFFIX "" LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR}/${name})
  target_link_options(${name} PRIVATE LINKER:-soname,${soname} ${ARGN})
  add_dependencies(mock_plugins ${name})
endfunction()

add_library(ailing_objects OBJECT plugin.c)
target_link_libraries(ailing_objects PRIVATE Backplane::plugin)

# add_ailing(NAME [STAND_IN [LINK_OPTION...]]) builds NAME.so, which needs the stand-in and has no path to it.
function(add_ailing name)
  add_library(ailing_${name} MODULE $<TARGET_OBJECTS:ailing_objects>)
  set_target_properties(ailing_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} SKIP_BUILD_RPATH ON LIBRARY_OUTPUT_DIRECTORY ${CMAKE_CURRENT_BINARY_DIR})
  target_link_libraries(ailing_${name} PRIVATE ${CMAKE_DL_LIBS})
  if(ARGN)
    list(POP_FRONT ARGN stand_in)
    target_sources(ailing_${name} PRIVATE caller.c)
    target_link_options(ailing_${name} PRIVATE LINKER:--no-as-needed $<TARGET_FILE:${stand_in}> ${ARGN})
    add_dependencies(ailing_${name} ${stand_in})
  endif()
  add_dependencies(mock_plugins ailing_${name})
endfunction()

add_stand_in(vendor_library libvendor.so.3)
add_stand_in(future_cxx libstdc++.so.6 LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/future.map)
add_stand_in(first_openmp libomp.so.5)
add_stand_in(second_openmp libthreads-1a2b3c.so.1)
target_compile_definitions(second_openmp PRIVATE OPENMP)

add_ailing(plain)
add_ailing(needs_vendor vendor_library)
add_ailing(needs_future_cxx future_cxx)
add_ailing(needs_first_openmp first_openmp)
add_ailing(needs_second_openmp second_openmp)
add_ailing(empty_runpath vendor_library LINKER:-rpath,/no/such/folder:)
