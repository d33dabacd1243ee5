add_library(thinmm_reference STATIC)
target_include_directories(thinmm_reference PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_reference PUBLIC fmt::fmt PRIVATE tomlplusplus::tomlplusplus)

thinmm_cold_sources(thinmm_reference files.cpp input_error.cpp toml_table.cpp workload.cpp)
thinmm_embed(thinmm_reference Workloads workloads/muse.toml workloads/llama-3-8b.toml workloads/qwen3-32b-tp2.toml)

thinmm_cold_sources(thinmm_reference checkpoint.cpp safetensors.cpp)
target_link_libraries(thinmm_reference PRIVATE nlohmann_json::nlohmann_json)

thinmm_add_test(input_files_test LABEL host SOURCES files_test.cpp workload_test.cpp LIBRARIES thinmm_reference)
