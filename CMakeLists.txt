cmake_minimum_required(VERSION 3.25)
project(thinmm VERSION 0.2.0 LANGUAGES C CXX)

option(THINMM_BUILD_GATE "Build the thinmm command and the tests; OFF builds the library alone" ON)

include(cmake/Toolchain.cmake)
include(cmake/JoinedSources.cmake)
include(cmake/Embed.cmake)

if(THINMM_BUILD_GATE)
  include(cmake/Gate.cmake)
endif()
if(THINMM_BUILD_GATE)
  enable_testing()
  include(cmake/Tests.cmake)
endif()

add_subdirectory(kernels)

if(THINMM_BUILD_GATE)
  foreach(part support reference harness conformance perf fuzz cli kernels/python ci)
    add_subdirectory(${part})
  endforeach()
endif()

include(cmake/Install.cmake)
