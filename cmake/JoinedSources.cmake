# Most of the build's time goes into headers and their templates, again and again.
option(THINMM_UNITY "Compile a target's C++ sources in groups; OFF suits an editor and frequent rebuilds" ON)

# thinmm_joined_sources(TARGET GROUP FILE...)
# Adds C++ sources that are compiled as one file, so their file-local names must differ. Sets `compiled` to the files
# that take the group's options: a source with options of its own would be left out of it.
function(thinmm_joined_sources target group)
  target_sources(${target} PRIVATE ${ARGN})
  set(compiled ${ARGN})
  if(THINMM_UNITY)
    set_target_properties(${target} PROPERTIES UNITY_BUILD ON UNITY_BUILD_MODE GROUP)
    set_source_files_properties(${ARGN} PROPERTIES UNITY_GROUP ${group})
    set(compiled ${CMAKE_CURRENT_BINARY_DIR}/CMakeFiles/${target}.dir/Unity/unity_${group}_cxx.cxx)
    # GCC takes an included source for a header, where an unnamed namespace would be a mistake.
    set_source_files_properties(${compiled} PROPERTIES COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-Wno-subobject-linkage>)
  endif()
  set(compiled ${compiled} PARENT_SCOPE)
endfunction()

# thinmm_cold_sources(TARGET FILE...)
# The same for sources that run too little to repay optimisation.
function(thinmm_cold_sources target)
  thinmm_joined_sources(${target} cold ${ARGN})
  # GCC would spend a fifth of its time on collecting garbage, to save a fifth of its memory.
  set_property(SOURCE ${compiled} APPEND PROPERTY COMPILE_OPTIONS -O0
               $<$<CXX_COMPILER_ID:GNU>:--param=ggc-min-heapsize=1048576>)
endfunction()
