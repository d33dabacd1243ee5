add_library(thinmm_conformance STATIC)
target_link_libraries(thinmm_conformance PUBLIC thinmm_client)
thinmm_cold_sources(thinmm_conformance
  check_run.cpp
  check_stage.cpp
  combinations.cpp
  covering_array.cpp
  experts_calls.cpp
  experts_numerics.cpp
  experts_ordering.cpp
  layout.cpp
  numerics.cpp
  options.cpp
  ordering.cpp
  pairs.cpp
  promises.cpp
  routes.cpp
  same_addresses.cpp
  side_run.cpp
  sizes.cpp
  soak.cpp
  workload.cpp)

add_subdirectory(honest)
add_subdirectory(mutants)
if(NOT THINMM_SANITIZE) # None of its tests runs under the sanitizers.
  add_subdirectory(mutation)
endif()

thinmm_add_test(conformance_test SOURCES checks_test.cpp covering_array_test.cpp mutants/mutants_test.cpp
                LIBRARIES thinmm_conformance GROUPS checks_host=HostChecks.* checks_gpu=GpuChecks.*)
add_dependencies(conformance_test thinmm_worker_program thinmm_test_candidates thinmm_stock)

if(THINMM_CUDA)
  thinmm_add_command_test(example_compiles_and_passes LABEL compiler COMMAND thinmm_cli check --device host --shape 96x384
                          --candidate ${PROJECT_SOURCE_DIR}/examples/naive.cu)
endif()
