# Writes `header`, in which the string `name` is `files` one after another. A driver's messages name those files.
set(text "")
foreach(file IN LISTS files)
  file(READ ${file} contents)
  string(APPEND text "#line 1 \"${file}\"\n${contents}")
endforeach()
file(WRITE ${header} "#pragma once\n\ninline constexpr const char* ${name} = R\"opencl(${text})opencl\";\n")
