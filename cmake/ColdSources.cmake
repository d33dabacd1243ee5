# Most of the gate's build time goes into headers and their templates, again and again.
option(THINMM_UNITY "Compile each target's cold sources as one file; OFF suits an editor and frequent rebuilds" ON)

# thinmm_cold_sources(TARGET FILE...)
# Adds C++ sources that run too little to repay optimisation. Those of one target are compiled together, so their
# file-local names must differ.
function(thinmm_cold_sources target)
  set(sources ${ARGN})
  if(THINMM_UNITY)
    # ci/tidy_database.py knows this file by its name.
    set(sources ${PROJECT_BINARY_DIR}/unity/${target}.cold.cpp)
    get_property(started TARGET ${target} PROPERTY THINMM_COLD_SOURCES SET)
    foreach(file IN LISTS ARGN)
      cmake_path(ABSOLUTE_PATH file NORMALIZE)
      cmake_path(RELATIVE_PATH file BASE_DIRECTORY ${PROJECT_SOURCE_DIR})
      set_property(TARGET ${target} APPEND_STRING PROPERTY THINMM_COLD_SOURCES "#include \"${file}\"\n")
    endforeach()
    if(started)
      return()
    endif()
    file(GENERATE OUTPUT ${sources} CONTENT "$<TARGET_PROPERTY:${target},THINMM_COLD_SOURCES>")
    target_include_directories(${target} PRIVATE ${PROJECT_SOURCE_DIR})
    # GCC takes an included source for a header, where an unnamed namespace would be a mistake.
    target_compile_options(${target} PRIVATE $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-subobject-linkage>)
  endif()
  target_sources(${target} PRIVATE ${sources})
  set_property(SOURCE ${sources} TARGET_DIRECTORY ${target} APPEND PROPERTY COMPILE_OPTIONS -O0)
endfunction()
