thinmm_add_pytest(installation LABEL install ARGUMENTS ${CMAKE_CURRENT_SOURCE_DIR})
