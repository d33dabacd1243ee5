add_library(thinmm_support STATIC)
thinmm_cold_sources(thinmm_support cleanup.cpp files.cpp input_error.cpp parallel.cpp text.cpp toml_table.cpp)
target_include_directories(thinmm_support PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_support PUBLIC fmt::fmt nlohmann_json::nlohmann_json Threads::Threads
                                     PRIVATE Eigen3::Eigen tomlplusplus::tomlplusplus)
target_include_directories(thinmm_support SYSTEM PRIVATE ${THINMM_UTFCPP_INCLUDE_DIR})

thinmm_add_test(support_test SOURCES files_test.cpp parallel_test.cpp text_test.cpp LIBRARIES thinmm_support)
