foreach(part forms hooks imports settings submission tensors worker)
  configure_file(thinmm_${part}.py ${PROJECT_BINARY_DIR}/share/thinmm/python/thinmm_${part}.py COPYONLY)
endforeach()

# pytest finds no tests among the examples, but naming them brings them into a bundle.
set(tests ${CMAKE_CURRENT_SOURCE_DIR}/tests ${PROJECT_SOURCE_DIR}/examples)
thinmm_add_pytest(python_candidates LABEL python ARGUMENTS -m "not gpu" ${tests})
# In parts that run side by side, as each test waits for a new PyTorch to start.
thinmm_add_pytest(python_candidates_gpu LABEL gpu
                  ARGUMENTS -m gpu -k "not (triton_example or plain_form or experts_form or thinmm_example)" ${tests})
thinmm_add_pytest(python_experts_form_gpu LABEL gpu ARGUMENTS -m gpu -k experts_form ${tests})
thinmm_add_pytest(thinmm_example LABEL gpu ARGUMENTS -m gpu -k thinmm_example ${tests})
thinmm_add_pytest(python_plain_form_gpu LABEL gpu ARGUMENTS -m gpu -k plain_form ${tests})
thinmm_add_pytest(four_bit_example LABEL gpu ARGUMENTS -m gpu -k "triton_example and four_bit" ${tests})
thinmm_add_pytest(triton_example_faults LABEL gpu
                  ARGUMENTS -m gpu -k "triton_example and not four_bit and not it_passes_the" ${tests})
thinmm_add_pytest(triton_example_checks LABEL gpu ARGUMENTS -m gpu -k it_passes_the_checks ${tests})
thinmm_add_pytest(triton_example LABEL perf ARGUMENTS -m gpu -k it_passes_the_gate ${tests})
