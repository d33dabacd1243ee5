# What the command and the tests need beyond the library. Where pip lacks any of it, it builds the library alone.

if(NOT SKBUILD)
  set(required REQUIRED)
endif()
set(missing "")
foreach(package Threads GTest Eigen3 fmt nlohmann_json tomlplusplus CLI11 OpenSSL rapidcheck)
  find_package(${package} ${required})
  if(NOT ${package}_FOUND)
    list(APPEND missing ${package})
  endif()
endforeach()
# The name of utfcpp's CMake target differs from release to release.
find_path(THINMM_UTFCPP_INCLUDE_DIR utf8.h PATH_SUFFIXES utf8cpp ${required})

if(SKBUILD AND (missing OR NOT THINMM_UTFCPP_INCLUDE_DIR OR NOT TARGET GTest::gmock))
  message(WARNING "Building the library alone. For the thinmm command, first run ci/setup build.")
  set(THINMM_BUILD_GATE OFF)
endif()
