# Most of the gate's build time goes into headers and their templates, again and again.
option(THINMM_UNITY "Compile each target's cold sources as one file; OFF suits an editor and frequent rebuilds" ON)

# thinmm_cold_sources(TARGET FILE...)
# Adds C++ sources that run too little to repay optimisation. Those of one target are compiled together, so their
# file-local names must differ.
function(thinmm_cold_sources target)
  target_sources(${target} PRIVATE ${ARGN})
  set(compiled ${ARGN})
  if(THINMM_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP cold)
    # A source with options of its own would be left out of the group, so they go to the file that CMake writes.
    set(compiled ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_cold_cxx.cxx)
  endif()
  # GCC takes an included source for a header, where an unnamed namespace would be a mistake.
  set_source_files_properties(${compiled} PROPERTIES COMPILE_OPTIONS "-O0;$<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>")
endfunction()
