add_library(thinmm_mutated_kernel STATIC)
thinmm_joined_sources(thinmm_mutated_kernel kernel
  experts_kernel.cpp
  experts_witness.cpp
  grammar.cpp
  kernel.cpp
  memory.cpp
  parts.cpp
  projection_witness.cpp
  witness.cpp
  words.cpp)
target_link_libraries(thinmm_mutated_kernel PUBLIC thinmm_headers PRIVATE thinmm_candidate_options fmt::fmt)
thinmm_add_candidate(mutable candidate.cpp thinmm_host_base thinmm_experts_base thinmm_mutated_kernel ${CMAKE_DL_LIBS})

add_executable(thinmm-mutation)
thinmm_cold_sources(thinmm-mutation main.cpp)
target_link_libraries(thinmm-mutation PRIVATE thinmm_mutated_kernel thinmm_conformance CLI11::CLI11)
add_dependencies(thinmm-mutation thinmm_cli candidate_mutable)

thinmm_add_command_test(mutation LABEL mutation COMMAND thinmm-mutation --seed 1 --count 12 --jobs 1 --least 100)
