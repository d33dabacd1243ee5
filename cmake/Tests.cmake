# How tests are declared. Labels:
#   host  needs no GPU; also runs under the sanitizers and from a bundle
#   gpu   shares a GPU with a few others; skipped without one
#   perf  has a GPU to itself; skipped without one
#   any other label (python, install, ...) needs the checkout or its tools, and runs in ci/test alone

add_library(thinmm_test_main STATIC ${PROJECT_SOURCE_DIR}/support/testing/main.cpp)
target_include_directories(thinmm_test_main PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_test_main PUBLIC GTest::gmock GTest::gtest)
# Optimising assertions would take longer than running them.
target_compile_options(thinmm_test_main PUBLIC $<$<COMPILE_LANGUAGE:CXX>:-O0>)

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
    set(arg_TIMEOUT 900)
  endif()
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/support/testing/launch ${arg_LABEL} ${program} ${arg_COMMAND}
           WORKING_DIRECTORY ${PROJECT_BINARY_DIR})
  set_tests_properties(${name} PROPERTIES LABELS ${arg_LABEL} TIMEOUT ${arg_TIMEOUT} SKIP_RETURN_CODE 77)
  # ci/common.sh gives each GPU 16 slots.
  if(arg_LABEL STREQUAL "gpu")
    set_tests_properties(${name} PROPERTIES RESOURCE_GROUPS gpus:1)
  elseif(arg_LABEL STREQUAL "perf")
    set_tests_properties(${name} PROPERTIES RESOURCE_GROUPS gpus:16 RUN_SERIAL TRUE)
  endif()
endfunction()

# thinmm_add_test(NAME LABEL label SOURCES ... [LIBRARIES ...])
# A GoogleTest executable in bin/, run by CTest.
function(thinmm_add_test name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "SOURCES;LIBRARIES")
  add_executable(${name})
  thinmm_cold_sources(${name} ${arg_SOURCES})
  target_link_libraries(${name} PRIVATE ${arg_LIBRARIES} thinmm_test_main)
  thinmm_add_command_test(${name} LABEL ${arg_LABEL} COMMAND ${name})
endfunction()

# thinmm_add_pytest(NAME LABEL label ARGUMENTS pytest-argument...)
function(thinmm_add_pytest name)
  cmake_parse_arguments(PARSE_ARGV 1 arg "" "LABEL" "ARGUMENTS")
  thinmm_add_command_test(${name} LABEL ${arg_LABEL} COMMAND ${PROJECT_SOURCE_DIR}/support/testing/pytest ${PROJECT_BINARY_DIR}
                          ${PROJECT_SOURCE_DIR}/kernels/python ${arg_ARGUMENTS})
endfunction()
