# A shared library, so that Python can host it too.
add_library(thinmm_worker SHARED)
thinmm_cold_sources(thinmm_worker handlers.cpp)
target_link_libraries(thinmm_worker PRIVATE thinmm_server thinmm_timing $<$<BOOL:${THINMM_CUDA}>:thinmm_tune_handlers>)
# A candidate's symbols must not bind to the worker's.
set_target_properties(thinmm_worker PROPERTIES CXX_VISIBILITY_PRESET hidden CUDA_RUNTIME_LIBRARY None)
target_link_options(thinmm_worker PRIVATE LINKER:--exclude-libs,ALL)
# Clang leaves the sanitizers' runtime to the program.
if(NOT THINMM_SANITIZE)
  target_link_options(thinmm_worker PRIVATE LINKER:--no-undefined)
endif()

add_executable(thinmm_worker_program main.cpp)
target_link_libraries(thinmm_worker_program PRIVATE thinmm_worker)
target_include_directories(thinmm_worker_program PRIVATE ${PROJECT_SOURCE_DIR})
set_target_properties(thinmm_worker_program PROPERTIES OUTPUT_NAME thinmm-worker)
add_dependencies(thinmm_worker_program thinmm thinmm_stock)
