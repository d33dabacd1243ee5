add_library(thinmm_reference STATIC)
target_include_directories(thinmm_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_reference PUBLIC fmt::fmt PRIVATE tomlplusplus::tomlplusplus)

thinmm_cold_sources(thinmm_reference files.cpp input_error.cpp toml_table.cpp workload.cpp)
thinmm_embed(thinmm_reference Workloads workloads/muse.toml workloads/llama-3-8b.toml workloads/qwen3-32b-tp2.toml)

thinmm_cold_sources(thinmm_reference checkpoint.cpp safetensors.cpp)
target_link_libraries(thinmm_reference PRIVATE nlohmann_json::nlohmann_json)

thinmm_add_test(input_files_test LABEL host SOURCES checkpoint_test.cpp files_test.cpp workload_test.cpp LIBRARIES thinmm_reference)

thinmm_cold_sources(thinmm_reference case.cpp case_json.cpp)
target_sources(thinmm_reference PRIVATE data.cpp diagnosis.cpp judge.cpp parallel.cpp problem.cpp product.cpp row_pool.cpp)
target_link_libraries(thinmm_reference PUBLIC Threads::Threads PRIVATE Eigen3::Eigen)

# The FP64 product is most of a run on the host, and more than twice as fast with AVX2.
include(CheckCXXSourceRuns)
check_cxx_source_runs([[int main() { return !(__builtin_cpu_supports("avx2") && __builtin_cpu_supports("fma")); }]]
                      THINMM_HAS_AVX2)
if(THINMM_HAS_AVX2)
  set_property(SOURCE product.cpp APPEND PROPERTY COMPILE_OPTIONS -mavx2 -mfma)
endif()
# Sanitizers would slow Eigen's kernel tenfold, and it is not the code under test.
set_property(SOURCE product.cpp APPEND PROPERTY COMPILE_OPTIONS -O2 -DEIGEN_NO_DEBUG -fno-sanitize=all)

thinmm_add_command_test(reader_fuzzers LABEL libfuzzer COMMAND ${PROJECT_SOURCE_DIR}/ci/fuzz-readers 2 -seed=1)

thinmm_add_test(numerics_test LABEL host SOURCES case_test.cpp numerics_test.cpp LIBRARIES thinmm_reference)
