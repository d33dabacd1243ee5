# Debian's librapidcheck.a links into executables only, so nothing here may go into the worker.
add_library(thinmm_fuzz STATIC)
thinmm_cold_sources(thinmm_fuzz campaign.cpp generators.cpp properties.cpp saved_case.cpp shrink.cpp)
target_link_libraries(thinmm_fuzz PUBLIC thinmm_client PRIVATE rapidcheck)

thinmm_add_test(fuzz_test SOURCES candidate_test.cpp properties_test.cpp shrink_test.cpp LIBRARIES thinmm_fuzz rapidcheck
                GROUPS fuzz_gpu=GpuProperty.*)
add_dependencies(fuzz_test thinmm_worker_program thinmm_test_candidates)

add_library(lossy_unpack MODULE lossy_unpack.cpp)
set_target_properties(lossy_unpack PROPERTIES PREFIX "")
target_link_libraries(lossy_unpack PRIVATE thinmm ${CMAKE_DL_LIBS})

set(corpus ${CMAKE_CURRENT_SOURCE_DIR}/corpus)
thinmm_add_command_test(fuzz_host LABEL host COMMAND thinmm_cli fuzz --device host --seed 2 --cases 70)
file(GLOB_RECURSE cases CONFIGURE_DEPENDS ${corpus}/*.json)
foreach(case IN LISTS cases)
  cmake_path(GET case STEM name)
  thinmm_add_command_test(corpus_gpu.${name} LABEL gpu COMMAND thinmm_cli replay --device cuda ${case})
  if(NOT case MATCHES "/gpu/[^/]+$")
    thinmm_add_command_test(corpus_host.${name} LABEL host COMMAND thinmm_cli replay --device host ${case})
  endif()
endforeach()
