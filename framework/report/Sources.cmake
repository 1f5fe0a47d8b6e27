# Reading results and presenting them. Paths are from the framework's folder.
set(presentation_sources
  report/baseline.cpp
  report/csv.cpp
  report/field.cpp
  report/findings_json.cpp
  report/page/axis.cpp
  report/page/contest_section.cpp
  report/page/device_sections.cpp
  report/page/document.cpp
  report/page/figures.cpp
  report/page/html.cpp
  report/page/markdown.cpp
  report/page/merged_section.cpp
  report/page/outline.cpp
  report/page/sections.cpp
  report/page/survey_sections.cpp
  report/printable.cpp
  report/read_result.cpp
  report/rows.cpp
  report/stored_report.cpp)
# They put text together once a run, and compile in half the time this way.
set_source_files_properties(${presentation_sources} PROPERTIES COMPILE_OPTIONS $<$<CONFIG:Release>:-O1>)

# The page's style sheet becomes a string in the library.
file(READ report/page/page.css page_css)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS report/page/page.css)
configure_file(report/page/style.cpp.in page_style.cpp @ONLY)

target_sources(backplane PRIVATE ${presentation_sources} ${CMAKE_CURRENT_BINARY_DIR}/page_style.cpp)
