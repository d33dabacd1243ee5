add_subdirectory(report)
add_subdirectory(worker)

add_executable(thinmm_cli)
set_target_properties(thinmm_cli PROPERTIES OUTPUT_NAME thinmm)
target_compile_definitions(thinmm_cli PRIVATE THINMM_VERSION="${PROJECT_VERSION}")
target_link_libraries(thinmm_cli PRIVATE thinmm_conformance thinmm_fuzz thinmm_model thinmm_perf thinmm_report thinmm_tune
                      CLI11::CLI11)
add_dependencies(thinmm_cli thinmm_worker_program)
thinmm_cold_sources(thinmm_cli
  arguments.cpp
  cases.cpp
  check.cpp
  compare.cpp
  fuzz.cpp
  info.cpp
  main.cpp
  model_info.cpp
  perf.cpp
  replay.cpp
  report.cpp
  report_options.cpp
  routes_info.cpp
  run_options.cpp
  stage.cpp
  terminal.cpp
  tune.cpp
  values.cpp
  weights_info.cpp)

thinmm_add_test(command_test LIBRARIES thinmm_report
                SOURCES accidents_test.cpp command_test.cpp model_test.cpp report/report_test.cpp values.cpp
                        verdict_test.cpp)
target_compile_definitions(command_test PRIVATE THINMM_VERSION="${PROJECT_VERSION}")
add_dependencies(command_test thinmm_cli thinmm_test_candidates lossy_unpack)
