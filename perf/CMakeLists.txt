# Every library built here exports only what thinmm.h declares, and shares the worker's CUDA runtime.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

add_subdirectory(baselines)
add_subdirectory(cheats)

# What both processes know: samples, their statistics and their JSON.
add_library(thinmm_samples STATIC statistics/bootstrap.cpp)
thinmm_cold_sources(thinmm_samples result/json.cpp result/result.cpp)
target_link_libraries(thinmm_samples PUBLIC thinmm_support)

# The parent's side: floors and the stage. It needs no CUDA.
add_library(thinmm_perf STATIC)
target_link_libraries(thinmm_perf PUBLIC thinmm_client thinmm_samples PRIVATE OpenSSL::Crypto)
thinmm_cold_sources(thinmm_perf
  floors/floors.cpp
  stage/fit_floors.cpp
  stage/judge.cpp
  stage/sha256.cpp
  stage/stage.cpp
  stage/summary.cpp
  stage/worker_sampler.cpp)
thinmm_embed(thinmm_perf Floors floors/h100.toml floors/h200.toml)

# The worker's side: timing and verifying replays.
add_library(thinmm_timing STATIC worker/timed_output.cpp)
target_link_libraries(thinmm_timing PUBLIC thinmm_samples thinmm_server)
if(THINMM_CUDA)
  target_sources(thinmm_timing PRIVATE gpu/timed_output.cu gpu/timer_kernels.cu)
  thinmm_cold_sources(thinmm_timing gpu/card_monitor.cpp gpu/gpu_instruments.cpp gpu/gpu_timer.cpp
                      gpu/graph_nodes.cpp gpu/kernel_trace.cpp)
  find_path(THINMM_CUPTI_INCLUDE_DIR cupti_activity.h
            HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
  if(THINMM_CUPTI_INCLUDE_DIR)
    target_include_directories(thinmm_timing SYSTEM PRIVATE ${THINMM_CUPTI_INCLUDE_DIR})
  endif()
  target_compile_definitions(thinmm_timing PRIVATE THINMM_WITH_CUPTI=$<BOOL:${THINMM_CUPTI_INCLUDE_DIR}>)
endif()

thinmm_cold_sources(thinmm_timing
  worker/device_sampler.cpp
  worker/point_graphs.cpp
  worker/replay.cpp
  worker/tuned_routes.cpp
  worker/weight_copies.cpp)

if(THINMM_CUDA)
  set(gpu_tests gpu/gpu_timer_test.cpp gpu/green_context_test.cpp)
  set(gpu_groups perf_timer=TimedGraphs.*)
endif()
thinmm_add_test(perf_test LIBRARIES thinmm_perf thinmm_timing
                SOURCES cheats/cheats_test.cpp floors/floors_test.cpp sampling/intervals_test.cpp stage/stage_test.cpp
                        worker/replay_test.cpp worker/timed_output_test.cpp ${gpu_tests}
                GROUPS perf_cheats_timed=TimedCheats.* ${gpu_groups})
add_dependencies(perf_test thinmm_cheats thinmm_test_candidates thinmm_worker_program)

# Holds libthinmm to the card's floors, and keeps the figures.
function(thinmm_add_floor_test name)
  thinmm_add_command_test(${name} LABEL perf
                          COMMAND thinmm_cli perf --device cuda --json results/timings/${name}.json ${ARGN})
endfunction()

if(THINMM_CUDA)
  thinmm_add_floor_test(perf_floors --sweep)
  thinmm_add_floor_test(perf_compact_sweep --plan compact --sweep)
  thinmm_add_floor_test(perf_experts --operation experts --m 1,4,5,8,16,32,128,256)
  thinmm_add_floor_test(perf_keeps_up_with_compact --baseline compact --sweep)
  thinmm_add_floor_test(perf_invariant --workload llama-3-8b --plan batch-invariant --m 1,32,256,1024,4096)
  thinmm_add_floor_test(perf_untabled_invariant --workload qwen3-14b --plan compact-invariant
                        --m 1,32,64,128,256,512,1024,8192)
  thinmm_add_floor_test(perf_heavy_tails --workload llama-3-8b --plan compact --distribution student-t
                        --m 1,32,128,256,1024)
  foreach(workload llama-3-8b qwen3-32b-tp2)
    thinmm_add_floor_test(perf_floors_${workload} --workload ${workload} --m 1,4,16,32)
    thinmm_add_floor_test(perf_compact_${workload} --workload ${workload} --plan compact
                          --m 1,32,64,96,128,192,256,512,700,1024,2048,8192)
  endforeach()
endif()

add_subdirectory(tune)
