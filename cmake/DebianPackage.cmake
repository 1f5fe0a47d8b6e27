# CPack runs this between installing into a folder and packing it. It works out the .deb's dependencies, since
# CPack's own call of dpkg-shlibdeps would make every plugin's library a requirement.
if(NOT CPACK_GENERATOR STREQUAL "DEB")
  return()
endif()

set(tree ${CPACK_TEMPORARY_DIRECTORY})
set(data ${tree}${CPACK_PACKAGING_INSTALL_PREFIX}/share)

# The places that Debian has for these.
file(RENAME ${data}/zsh/site-functions ${data}/zsh/vendor-completions)
file(RENAME ${data}/doc/backplane/LICENSE ${data}/doc/backplane/copyright)

# A plugin whose library is missing is only listed as unavailable, so that library is recommended. What
# is for CUDA names nothing, lest apt bring a driver. Whoever has mpirun has MPI's library too.
set(Depends "")
set(Recommends "")
set(Suggests "")
file(GLOB_RECURSE files ${tree}/*)
foreach(file IN LISTS files)
  file(READ ${file} magic LIMIT 4 HEX)
  cmake_path(GET file FILENAME name)
  if(IS_SYMLINK ${file} OR NOT magic STREQUAL "7f454c46" OR name MATCHES "cuda")
    continue()
  elseif(name MATCHES "mpi\\.so")
    list(APPEND Suggests -e${file})
  elseif(name MATCHES "^libbackplane-.*\\.so$" AND NOT name MATCHES "-(reference|openmp)\\.so$")
    list(APPEND Recommends -e${file})
  else()
    list(APPEND Depends -e${file})
  endif()
endforeach()

# dpkg-shlibdeps wants to be in a source package, and knows the tree for the package's own by its DEBIAN folder.
file(WRITE ${CPACK_TOPLEVEL_DIRECTORY}/debian/control "")
file(MAKE_DIRECTORY ${tree}/DEBIAN)
execute_process(
  COMMAND dpkg-shlibdeps -O --ignore-missing-info --warnings=0
          -dDepends ${Depends} -dRecommends ${Recommends} -dSuggests ${Suggests}
  WORKING_DIRECTORY ${CPACK_TOPLEVEL_DIRECTORY} OUTPUT_VARIABLE found COMMAND_ERROR_IS_FATAL ANY)
file(REMOVE_RECURSE ${CPACK_TOPLEVEL_DIRECTORY}/debian ${tree}/DEBIAN)

foreach(field Depends Recommends Suggests)
  if(found MATCHES "shlibs:${field}=([^\n]+)")
    string(TOUPPER ${field} variable)
    set(CPACK_DEBIAN_PACKAGE_${variable} "${CMAKE_MATCH_1}")
  endif()
endforeach()
