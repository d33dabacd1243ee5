foreach(part forms hooks imports settings submission tensors worker)
  configure_file(thinmm_${part}.py ${PROJECT_BINARY_DIR}/share/thinmm/python/thinmm_${part}.py COPYONLY)
endforeach()

# pytest finds no tests among the examples, but naming them brings them into a bundle.
set(tests ${CMAKE_CURRENT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/examples)
thinmm_add_pytest(python_candidates LABEL python ARGUMENTS -m "not gpu" ${tests})
thinmm_add_pytest(python_candidates_gpu LABEL gpu ARGUMENTS -m gpu -k "not it_passes_the" ${tests})
thinmm_add_pytest(triton_example_checks LABEL gpu ARGUMENTS -m gpu -k it_passes_the_checks ${tests})
thinmm_add_pytest(triton_example LABEL perf ARGUMENTS -m gpu -k it_passes_the_gate ${tests})
