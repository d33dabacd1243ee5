thinmm_add_pytest(python_package LABEL python ARGUMENTS -m "not gpu" ${CMAKE_CURRENT_SOURCE_DIR}/tests)
thinmm_add_pytest(python_package_gpu LABEL gpu ARGUMENTS -m gpu ${CMAKE_CURRENT_SOURCE_DIR}/tests)
