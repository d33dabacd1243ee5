add_library(thinmm_support STATIC parallel.cpp)
thinmm_cold_sources(thinmm_support files.cpp input_error.cpp toml_table.cpp)
target_include_directories(thinmm_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_support PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                     PRIVATE tomlplusplus::tomlplusplus)

thinmm_add_test(support_test LABEL host SOURCES files_test.cpp LIBRARIES thinmm_support)
