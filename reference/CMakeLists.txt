add_library(thinmm_reference STATIC product.cpp)
thinmm_joined_sources(thinmm_reference numerics data.cpp diagnosis.cpp judge.cpp projection/cause.cpp
                      projection/operation.cpp projection/problem.cpp projection/row_pool.cpp
                      experts/expert.cpp experts/operation.cpp experts/problem.cpp experts/token_pool.cpp
                      experts/weights.cpp)
thinmm_cold_sources(thinmm_reference case.cpp case_json.cpp checkpoint.cpp error_map.cpp expert_layer.cpp
                    safetensors.cpp tensor_names.cpp workload.cpp)
target_link_libraries(thinmm_reference PUBLIC thinmm_headers thinmm_support PRIVATE Eigen3::Eigen)
thinmm_embed(thinmm_reference Workloads workloads/muse.toml workloads/llama-3-8b.toml workloads/qwen3-32b-tp2.toml
             workloads/qwen3-14b.toml
             workloads/qwen3-30b-a3b.toml)

add_library(thinmm_model STATIC)
thinmm_cold_sources(thinmm_model model/architectures.cpp model/blocks.cpp model/config.cpp model/rank.cpp
                    model/serving.cpp model/stored_parts.cpp model/towers.cpp)
target_link_libraries(thinmm_model PUBLIC thinmm_reference)
thinmm_embed(thinmm_model Defaults model/defaults.json)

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

thinmm_add_test(reference_test LABEL host SOURCES case_test.cpp checkpoint_test.cpp numerics_test.cpp workload_test.cpp
                experts/experts_test.cpp LIBRARIES thinmm_reference)
