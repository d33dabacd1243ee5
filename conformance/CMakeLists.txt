add_library(thinmm_conformance STATIC)
target_link_libraries(thinmm_conformance PUBLIC thinmm_client)
thinmm_cold_sources(thinmm_conformance
  check_run.cpp
  check_stage.cpp
  layout.cpp
  numerics.cpp
  options.cpp
  ordering.cpp
  promises.cpp
  report_json.cpp
  routes.cpp
  soak.cpp
  workload.cpp)

add_subdirectory(honest)
add_subdirectory(mutants)

add_executable(conformance_test)
thinmm_cold_sources(conformance_test checks_test.cpp mutants/mutants_test.cpp)
target_link_libraries(conformance_test PRIVATE thinmm_conformance thinmm_test_main)
add_dependencies(conformance_test thinmm_worker_program thinmm_test_candidates)

function(thinmm_add_suite name label filter)
  thinmm_add_command_test(${name} LABEL ${label} COMMAND conformance_test --gtest_filter=${filter})
endfunction()

thinmm_add_suite(checks_host host "HostChecks.*")
thinmm_add_suite(checks_gpu gpu "GpuChecks.*")
thinmm_add_suite(mutants_host host "HostMutants.*:HostGate.*")
thinmm_add_suite(mutants_gpu gpu "GpuMutants.*")
foreach(candidate naive last_block_split_k atomic_split_k cublaslt)
  thinmm_add_suite(honest_${candidate} gpu "GpuHonest.*/${candidate}")
endforeach()
thinmm_add_suite(honest_cublaslt_full_size gpu "GpuHonestAtFullSize.*")

if(THINMM_CUDA)
  thinmm_add_command_test(example_compiles_and_passes LABEL compiler COMMAND thinmm_cli check --device host --shape 96x384
                          --candidate ${PROJECT_SOURCE_DIR}/examples/naive.cu)
endif()
