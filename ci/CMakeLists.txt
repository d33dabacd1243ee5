thinmm_add_pytest(installation LABEL install ARGUMENTS ${CMAKE_CURRENT_SOURCE_DIR}/installation)
thinmm_add_command_test(scripts_test LABEL scripts COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/scripts_test.sh ${PROJECT_SOURCE_DIR})
