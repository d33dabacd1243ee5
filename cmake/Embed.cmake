# thinmm_embed(TARGET NAME FILE...)
# Builds text files into TARGET, so that it finds them wherever it is moved. For the NAME Floors, the header
# "embedded/floors.hpp" defines thinmm::embedded::kFloors, an array of {file name, contents} string views.
function(thinmm_embed target name)
  set(entries "")
  foreach(file IN LISTS ARGN)
    file(READ ${file} contents)
    cmake_path(GET file FILENAME file_name)
    string(APPEND entries "    {\"${file_name}\", R\"embedded(${contents})embedded\"},\n")
  endforeach()
  list(LENGTH ARGN count)
  string(TOLOWER ${name} header)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${ARGN})
  file(CONFIGURE OUTPUT generated/embedded/${header}.hpp @ONLY CONTENT [[
#pragma once
#include <array>
#include <string_view>
#include <utility>
namespace thinmm::embedded {
inline constexpr std::array<std::pair<std::string_view, std::string_view>, @count@> k@name@{{
@entries@}};
}
]])
  target_include_directories(${target} SYSTEM PRIVATE ${CMAKE_CURRENT_BINARY_DIR}/generated)
endfunction()
