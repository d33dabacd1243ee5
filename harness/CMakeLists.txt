include(GNUInstallDirs)

add_library(thinmm_protocol STATIC)
thinmm_cold_sources(thinmm_protocol protocol/channel.cpp protocol/messages.cpp)
target_link_libraries(thinmm_protocol PUBLIC thinmm_reference thinmm_headers)

# The parent's side. It needs no CUDA.
add_library(thinmm_client STATIC)
thinmm_cold_sources(thinmm_client client/candidate_file.cpp client/process.cpp client/run_case.cpp client/worker.cpp)
target_link_libraries(thinmm_client PUBLIC thinmm_protocol)
target_compile_definitions(thinmm_client PRIVATE THINMM_INSTALL_LIBDIR="${CMAKE_INSTALL_LIBDIR}")
thinmm_embed(thinmm_client Headers ${PROJECT_SOURCE_DIR}/kernels/include/thinmm/thinmm.h
                                   ${PROJECT_SOURCE_DIR}/kernels/include/thinmm/ext.h
                                   ${PROJECT_SOURCE_DIR}/kernels/include/thinmm/experts.h)

# The worker's side: devices, candidates, and what runs a case on them.
add_library(thinmm_server STATIC server/device/host_device.cpp server/run/same_bits.cpp)
target_link_libraries(thinmm_server PUBLIC thinmm_protocol ${CMAKE_DL_LIBS})
thinmm_cold_sources(thinmm_server
  server/candidate/shared_library.cpp
  server/handlers.cpp
  server/python/python_candidate.cpp
  server/run/bad_arguments.cpp
  server/run/batch.cpp
  server/run/bench.cpp
  server/run/case_runner.cpp
  server/run/data_cache.cpp
  server/run/guarded.cpp
  server/run/round_trip.cpp
  server/run/route_samples.cpp
  server/run/staged_call.cpp
  server/serve.cpp)
if(THINMM_CUDA)
  thinmm_cold_sources(thinmm_server server/device/cuda_fence.cpp)
  target_sources(thinmm_server PRIVATE server/device/cuda_device.cu)
  # The shared runtime is the candidate's too, so the worker sees an error that a candidate leaves pending.
  target_link_libraries(thinmm_server PUBLIC CUDA::cudart)
endif()

add_subdirectory(server/python)

thinmm_add_test(harness_test LABEL host SOURCES client/worker_test.cpp LIBRARIES thinmm_client)
add_dependencies(harness_test thinmm_worker_program thinmm_test_candidates)
