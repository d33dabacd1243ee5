# Candidates that only the tests load. Each is lib/candidates/NAME.so.
add_custom_target(thinmm_test_candidates)

add_library(thinmm_candidate_options INTERFACE)
target_link_libraries(thinmm_candidate_options INTERFACE thinmm_headers)
target_include_directories(thinmm_candidate_options INTERFACE ${PROJECT_SOURCE_DIR})
# The gate must find their faults, not a sanitizer.
target_compile_options(thinmm_candidate_options INTERFACE "$<$<COMPILE_LANGUAGE:CXX>:-O2;-fno-sanitize=all>")

# thinmm_add_candidate(NAME SOURCE [LIBRARY...])
function(thinmm_add_candidate name source)
  add_library(candidate_${name} MODULE ${source})
  target_link_libraries(candidate_${name} PRIVATE thinmm_candidate_options ${ARGN})
  set_target_properties(candidate_${name} PROPERTIES
    PREFIX "" OUTPUT_NAME ${name} LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/candidates
    CUDA_RUNTIME_LIBRARY Shared)
  add_dependencies(thinmm_test_candidates candidate_${name})
endfunction()

add_library(thinmm_host_base OBJECT host_base.cpp)
target_link_libraries(thinmm_host_base PRIVATE thinmm_candidate_options)
thinmm_add_candidate(host_naive host_naive.cpp thinmm_host_base)

add_library(thinmm_experts_base OBJECT experts_base.cpp)
target_link_libraries(thinmm_experts_base PRIVATE thinmm_candidate_options)
thinmm_add_candidate(experts_in_parts experts_in_parts.cpp thinmm_experts_base)

if(THINMM_CUDA)
  add_library(thinmm_gpu_base OBJECT gpu_base.cpp)
  target_link_libraries(thinmm_gpu_base PRIVATE thinmm_candidate_options)
  thinmm_add_candidate(naive ${PROJECT_SOURCE_DIR}/examples/naive.cu)
  thinmm_add_candidate(last_block_split_k last_block_split_k.cu thinmm_gpu_base)
  thinmm_add_candidate(atomic_split_k atomic_split_k.cu thinmm_gpu_base)
  thinmm_add_candidate(cublaslt cublaslt.cpp CUDA::cublasLt CUDA::cudart)
endif()
