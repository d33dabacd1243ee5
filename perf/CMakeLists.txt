# Every library built here exports only what thinmm.h declares, and shares the worker's CUDA runtime.
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_VISIBILITY_PRESET hidden)
set(CMAKE_CUDA_RUNTIME_LIBRARY None)

add_subdirectory(baselines)
add_subdirectory(cheats)

# The parent's side: statistics, floors, the stage and the reports. It needs no CUDA.
add_library(thinmm_perf STATIC stage/sha256.cpp statistics/bootstrap.cpp)
target_link_libraries(thinmm_perf PUBLIC thinmm_conformance)
thinmm_cold_sources(thinmm_perf
  floors/floors.cpp
  report/chart.cpp
  report/compare.cpp
  report/escape.cpp
  report/html.cpp
  report/junit.cpp
  report/markdown.cpp
  report/read.cpp
  report/tables.cpp
  report/terminal.cpp
  stage/json.cpp
  stage/judge.cpp
  stage/result.cpp
  stage/stage.cpp
  stage/summary.cpp
  stage/worker_sampler.cpp)
thinmm_embed(thinmm_perf Floors floors/h100.toml floors/h200.toml)
thinmm_embed(thinmm_perf Style report/report.css)

# The worker's side: timing and verifying replays.
add_library(thinmm_timing STATIC worker/sketch.cpp)
target_link_libraries(thinmm_timing PUBLIC thinmm_perf thinmm_harness)
thinmm_cold_sources(thinmm_timing
  worker/device_sampler.cpp
  worker/host_instruments.cpp
  worker/point_graphs.cpp
  worker/replay.cpp
  worker/tuned_routes.cpp
  worker/weight_copies.cpp)
if(THINMM_CUDA)
  target_sources(thinmm_timing PRIVATE gpu/sketch_kernels.cu gpu/timer_kernels.cu)
  thinmm_cold_sources(thinmm_timing gpu/card_monitor.cpp gpu/gpu_instruments.cpp gpu/gpu_timer.cpp gpu/kernel_trace.cpp)
  find_path(THINMM_CUPTI_INCLUDE_DIR cupti_activity.h
            HINTS ${CUDAToolkit_INCLUDE_DIRS} ${CUDAToolkit_BIN_DIR}/../extras/CUPTI/include)
  if(THINMM_CUPTI_INCLUDE_DIR)
    target_include_directories(thinmm_timing SYSTEM PRIVATE ${THINMM_CUPTI_INCLUDE_DIR})
  endif()
  target_compile_definitions(thinmm_timing PRIVATE THINMM_WITH_CUPTI=$<BOOL:${THINMM_CUPTI_INCLUDE_DIR}>)
endif()

add_library(thinmm_perf_handlers OBJECT)
thinmm_cold_sources(thinmm_perf_handlers worker/handlers.cpp)
target_link_libraries(thinmm_perf_handlers PUBLIC thinmm_timing)
target_link_libraries(thinmm_worker PRIVATE thinmm_perf_handlers)
add_dependencies(thinmm_worker_program thinmm_stock)
