thinmm_add_pytest(python_package LABEL python ARGUMENTS -m "not gpu" ${CMAKE_CURRENT_SOURCE_DIR}/tests)
set(slow "compile or overlap or processes")
thinmm_add_pytest(python_package_gpu LABEL gpu ARGUMENTS -m gpu -k "not (${slow})" ${CMAKE_CURRENT_SOURCE_DIR}/tests)
thinmm_add_pytest(python_compiled_gpu LABEL gpu ARGUMENTS -m gpu -k "${slow}" ${CMAKE_CURRENT_SOURCE_DIR}/tests)
