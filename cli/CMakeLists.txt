add_executable(thinmm_cli)
set_target_properties(thinmm_cli PROPERTIES OUTPUT_NAME thinmm)
target_compile_definitions(thinmm_cli PRIVATE THINMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(thinmm_cli PRIVATE thinmm_reference CLI11::CLI11 nlohmann_json::nlohmann_json)

thinmm_cold_sources(thinmm_cli
  arguments.cpp
  check.cpp
  fuzz.cpp
  info.cpp
  main.cpp
  replay.cpp
  report_options.cpp
  run_options.cpp
  stage.cpp
  values.cpp
  weights_info.cpp)

target_link_libraries(thinmm_cli PRIVATE thinmm_conformance thinmm_fuzz)
add_dependencies(thinmm_cli thinmm_worker_program)

thinmm_cold_sources(thinmm_cli compare.cpp perf.cpp report.cpp terminal.cpp)
target_link_libraries(thinmm_cli PRIVATE thinmm_perf)

thinmm_cold_sources(thinmm_cli routes_info.cpp tune.cpp)
target_link_libraries(thinmm_cli PRIVATE thinmm_tune)

thinmm_add_test(command_test LABEL host SOURCES command_test.cpp values.cpp
                LIBRARIES thinmm_reference nlohmann_json::nlohmann_json)
target_compile_definitions(command_test PRIVATE THINMM_VERSION="${PROJECT_VERSION}")
add_dependencies(command_test thinmm_cli thinmm_test_candidates lossy_unpack)
