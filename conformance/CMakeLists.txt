include(GNUInstallDirs)

# The parent's side. It needs no CUDA.
add_library(thinmm_conformance STATIC)
target_link_libraries(thinmm_conformance PUBLIC thinmm_reference thinmm_headers nlohmann_json::nlohmann_json)
target_compile_definitions(thinmm_conformance PRIVATE THINMM_INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
thinmm_cold_sources(thinmm_conformance
  candidate/candidate_file.cpp
  checks/check_run.cpp
  checks/check_stage.cpp
  checks/layout.cpp
  checks/numerics.cpp
  checks/options.cpp
  checks/ordering.cpp
  checks/promises.cpp
  checks/report_json.cpp
  checks/routes.cpp
  checks/soak.cpp
  checks/workload.cpp
  run/run_case.cpp
  worker/channel.cpp
  worker/messages.cpp
  worker/process.cpp
  worker/worker.cpp)
thinmm_embed(thinmm_conformance Headers ${PROJECT_SOURCE_DIR}/kernels/include/thinmm/thinmm.h
                                        ${PROJECT_SOURCE_DIR}/kernels/include/thinmm/ext.h)

# The worker's side: devices, candidates, and what runs a case on them.
add_library(thinmm_harness STATIC device/host_device.cpp run/same_bits.cpp)
target_link_libraries(thinmm_harness PUBLIC thinmm_conformance ${CMAKE_DL_LIBS})
thinmm_cold_sources(thinmm_harness
  candidate/library.cpp
  run/bad_arguments.cpp
  run/batch.cpp
  run/bench.cpp
  run/case_runner.cpp
  run/data_cache.cpp
  run/guarded.cpp
  run/round_trip.cpp
  run/staged_call.cpp)

add_library(thinmm_worker SHARED)
thinmm_cold_sources(thinmm_worker run/handlers.cpp worker/serve.cpp)
target_link_libraries(thinmm_worker PRIVATE thinmm_harness)
# A candidate's symbols must not bind to the worker's.
set_target_properties(thinmm_worker PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
target_link_options(thinmm_worker PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)

if(THINMM_CUDA)
  thinmm_cold_sources(thinmm_harness device/cuda_device.cpp device/cuda_fence.cpp)
  target_sources(thinmm_harness PRIVATE device/cuda_kernels.cu)
  # The shared runtime is the candidate's too, so the worker sees an error that a candidate leaves pending.
  target_link_libraries(thinmm_harness PUBLIC CUDA::cudart)
endif()

add_executable(thinmm_worker_program worker/main.cpp)
target_link_libraries(thinmm_worker_program PRIVATE thinmm_worker thinmm_headers nlohmann_json::nlohmann_json)
target_include_directories(thinmm_worker_program PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(thinmm_worker_program PROPERTIES OUTPUT_NAME thinmm-worker)
add_dependencies(thinmm_worker_program thinmm)

thinmm_cold_sources(thinmm_worker python/python_candidate.cpp run/weight_facts.cpp)
add_subdirectory(python)

add_subdirectory(honest)
add_subdirectory(mutants)

add_executable(conformance_test)
thinmm_cold_sources(conformance_test checks/checks_test.cpp mutants/mutants_test.cpp worker/worker_test.cpp)
target_link_libraries(conformance_test PRIVATE thinmm_conformance thinmm_test_main)
add_dependencies(conformance_test thinmm_worker_program thinmm_test_candidates)

function(thinmm_add_suite name label filter)
  thinmm_add_command_test(${name} LABEL ${label} COMMAND conformance_test --gtest_filter=${filter})
endfunction()

thinmm_add_suite(worker host "HostWorker.*")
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
                          --candidate ${CMAKE_CURRENT_SOURCE_DIR}/example/naive.cu)
endif()
