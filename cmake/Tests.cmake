# How tests are declared. Labels:
#   host  needs no GPU; also runs under the sanitizers and from a bundle
#   gpu   shares a GPU with a few others; skipped without one
#   perf  has a GPU to itself; skipped without one
#   any other label (python, install, ...) needs the checkout or its tools, and runs in ci/test alone

include(GoogleTest)

set(thinmm_test_launcher ${PROJECT_SOURCE_DIR}/support/testing/launch)
set(thinmm_test_seconds 900)

add_library(thinmm_test_main STATIC ${PROJECT_SOURCE_DIR}/support/testing/main.cpp)
target_include_directories(thinmm_test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_test_main PUBLIC GTest::gmock GTest::gtest)
# Optimising assertions would take longer than running them.
target_compile_options(thinmm_test_main PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)

function(thinmm_test_properties label timeout out)
  set(properties LABELS ${label} TIMEOUT ${timeout} SKIP_RETURN_CODE 77)
  # ci/common.sh gives each GPU 16 slots.
  if(label STREQUAL "gpu")
    list(APPEND properties RESOURCE_GROUPS gpus:1)
  elseif(label STREQUAL "perf")
    list(APPEND properties RESOURCE_GROUPS gpus:16 RUN_SERIAL TRUE)
  endif()
  set(${out} ${properties} PARENT_SCOPE)
endfunction()

# thinmm_add_command_test(NAME LABEL label [TIMEOUT seconds] COMMAND program [argument...])
# The program is a target or a full path. It passes with status 0 and is skipped with 77; under the labels gpu and perf
# also with 3, the command's "no usable GPU". ci/bundle carries the source files and folders that the arguments name.
function(thinmm_add_command_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL;TIMEOUT" "COMMAND")
  list(POP_FRONT arg_COMMAND program)
  if(NOT IS_ABSOLUTE ${program})
    set(program $<TARGET_FILE:${program}>)
  endif()
  if(NOT arg_TIMEOUT)
    set(arg_TIMEOUT ${thinmm_test_seconds})
  endif()
  add_test(NAME ${name} COMMAND ${thinmm_test_launcher} ${arg_LABEL} ${program} ${arg_COMMAND}
           WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
  thinmm_test_properties(${arg_LABEL} ${arg_TIMEOUT} properties)
  set_tests_properties(${name} PROPERTIES ${properties})
endfunction()

function(thinmm_discover_tests target label filter)
  thinmm_test_properties(${label} ${thinmm_test_seconds} properties)
  # It is the one launcher that CMake 3.25 puts in front of a discovered test.
  set_property(TARGET ${target} PROPERTY CROSSCOMPILING_EMULATOR ${thinmm_test_launcher} ${label})
  gtest_discover_tests(${target} TEST_PREFIX ${target}. TEST_FILTER ${filter} NO_PRETTY_VALUES DISCOVERY_TIMEOUT 120
                       WORKING_DIRECTORY ${PROJECT_BINARY_DIR} PROPERTIES ${properties})
endfunction()

# On a shared GPU a test mostly waits for its turn, so a group runs there in parts, side by side.
function(thinmm_add_group entry label target filter)
  set(entries ${entry})
  if(label STREQUAL "gpu")
    set(entries ${entry}.1 ${entry}.2 ${entry}.3)
  endif()
  list(LENGTH entries parts)
  foreach(part IN LISTS entries)
    list(FIND entries ${part} index)
    thinmm_add_command_test(${part} LABEL ${label} COMMAND ${target} --gtest_filter=${filter})
    set_tests_properties(${part} PROPERTIES COST 500 # Long, so started early.
                         ENVIRONMENT "GTEST_TOTAL_SHARDS=${parts};GTEST_SHARD_INDEX=${index}")
  endforeach()
endfunction()

# thinmm_add_test(NAME SOURCES file... [LIBRARIES library...] [LABEL label] [GROUPS entry=filter...])
# A GoogleTest executable in bin/. Each of its tests becomes a CTest entry, NAME.Suite.Test, so none can be missed.
# Suites (or instantiations) named Gpu... get the label gpu, Timed... perf, and the rest LABEL, by default host.
# Tests that share a worker or a CUDA context can run as one entry of GROUPS, labelled by how its filter begins.
function(thinmm_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES;GROUPS")
  if(NOT arg_LABEL)
    set(arg_LABEL host)
  endif()
  add_executable(${name})
  thinmm_cold_sources(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} thinmm_test_main)

  set(grouped "")
  foreach(group IN LISTS arg_GROUPS)
    if(NOT group MATCHES "^([^=]+)=([^-]+)$")
      message(FATAL_ERROR "${name}: '${group}' is not entry=filter, or its filter has a negative part")
    endif()
    set(entry ${CMAKE_MATCH_1})
    set(filter ${CMAKE_MATCH_2})
    set(label ${arg_LABEL})
    if(filter MATCHES "^Gpu")
      set(label gpu)
    elseif(filter MATCHES "^Timed")
      set(label perf)
    endif()
    thinmm_add_group(${entry} ${label} ${name} ${filter})
    string(APPEND grouped ":${filter}")
  endforeach()

  set(gpu "Gpu*:*/Gpu*.*")
  set(timed "Timed*:*/Timed*.*")
  thinmm_discover_tests(${name} ${arg_LABEL} "*-${gpu}:${timed}${grouped}")
  thinmm_discover_tests(${name} gpu "${gpu}-${timed}${grouped}")
  thinmm_discover_tests(${name} perf "${timed}-${grouped}")
endfunction()

# thinmm_add_pytest(NAME LABEL label ARGUMENTS pytest-argument...)
function(thinmm_add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "ARGUMENTS")
  thinmm_add_command_test(${name} LABEL ${arg_LABEL} COMMAND ${PROJECT_SOURCE_DIR}/support/testing/pytest ${PROJECT_BINARY_DIR}
                          ${PROJECT_SOURCE_DIR}/kernels/python ${arg_ARGUMENTS})
  # These take longest, and would leave the other cores idle if they came last.
  set_tests_properties(${name} PROPERTIES COST 1000)
endfunction()
