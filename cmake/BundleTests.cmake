# cmake -DSOURCE=... -DBUILD=... -DBUNDLE=... -P BundleTests.cmake
# Writes the bundle's CTestTestfile.cmake: the build's host, gpu and perf tests, with paths relative to the bundle.
# Source files that those tests name are copied to its source/ folder.
cmake_minimum_required(VERSION 3.25)

# Gives value as a quoted CMake argument that holds wherever the bundle lies.
function(relocate value out)
  string(REGEX REPLACE "([\\\"$])" "\\\\\\1" value "${value}")
  string(REPLACE "${BUILD}" "\${bundle}" value "${value}")
  string(REPLACE "${SOURCE}" "\${bundle}/source" value "${value}")
  string(REGEX MATCHALL "{bundle}/source/[^:;]+" paths "${value}")
  foreach(path IN LISTS paths)
    string(REPLACE "{bundle}/source/" "" path "${path}")
    cmake_path(GET path PARENT_PATH folder)
    file(COPY "${SOURCE}/${path}" DESTINATION "${BUNDLE}/source/${folder}" PATTERN __pycache__ EXCLUDE)
  endforeach()
  set(${out} " \"${value}\"" PARENT_SCOPE)
endfunction()

# The build's own CTest files are read with these in place of CTest's commands.
function(add_test name)
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 1 ${last})
    set_property(GLOBAL PROPERTY "${name}.argument${index}" "${ARGV${index}}")
  endforeach()
  set_property(GLOBAL PROPERTY "${name}.last" ${last})
endfunction()

function(set_tests_properties name)
  if(NOT "${ARGN}" MATCHES ";LABELS;([^;]+;)?(host|gpu|perf)(;|$)")
    return()
  endif()
  set(text "add_test([=[${name}]=]")
  get_property(last GLOBAL PROPERTY "${name}.last")
  foreach(index RANGE 1 ${last})
    get_property(argument GLOBAL PROPERTY "${name}.argument${index}")
    relocate("${argument}" argument)
    string(APPEND text "${argument}")
  endforeach()
  string(APPEND text ")\nset_tests_properties([=[${name}]=] PROPERTIES")
  math(EXPR last "${ARGC} - 1")
  foreach(index RANGE 2 ${last} 2)
    math(EXPR next "${index} + 1")
    if(NOT ARGV${index} STREQUAL "_BACKTRACE_TRIPLES")
      relocate("${ARGV${next}}" value)
      string(APPEND text " ${ARGV${index}}${value}")
    endif()
  endforeach()
  file(APPEND "${BUNDLE}/CTestTestfile.cmake" "${text})\n")
endfunction()

function(subdirs folder)
  include("${CMAKE_CURRENT_LIST_DIR}/${folder}/CTestTestfile.cmake" OPTIONAL)
endfunction()

# CTest reads the file from inside its folder, but sets no variable to that folder.
file(WRITE "${BUNDLE}/CTestTestfile.cmake"
     "execute_process(COMMAND pwd -P OUTPUT_VARIABLE bundle OUTPUT_STRIP_TRAILING_WHITESPACE)\n")
include("${BUILD}/CTestTestfile.cmake")
