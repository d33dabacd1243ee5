set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${CMAKE_LIBRARY_OUTPUT_DIRECTORY}/cheats)
set(CMAKE_SHARED_MODULE_PREFIX "")

add_library(thinmm_cheat_plans OBJECT)
thinmm_cold_sources(thinmm_cheat_plans host_cheat.cpp)
target_link_libraries(thinmm_cheat_plans PUBLIC thinmm_plan_interface Threads::Threads)
if(THINMM_CUDA)
  target_sources(thinmm_cheat_plans PRIVATE gpu_cheat.cu)
endif()

add_custom_target(thinmm_cheats)

foreach(trick Honest SideStream Decoy SideThread BusyThread CacheByPointer CacheByContent WrongWhenTimed ChangesX
              ChangesWeights StaleY ZerosWhenSmall PersistingWindow EvictLast Leftovers)
  string(REGEX REPLACE "([a-z])([A-Z])" "\\1_\\2" name ${trick})
  string(TOLOWER ${name} name)
  add_library(cheat_${name} MODULE cheat.cpp)
  target_compile_definitions(cheat_${name} PRIVATE THINMM_TRICK=k${trick})
  target_link_libraries(cheat_${name} PRIVATE thinmm_cheat_plans thinmm_plan_interface)
  set_target_properties(cheat_${name} PROPERTIES OUTPUT_NAME ${name})
  add_dependencies(thinmm_cheats cheat_${name})
endforeach()

if(THINMM_CUDA)
  add_library(cheat_slowed MODULE slowed.cu)
  target_link_libraries(cheat_slowed PRIVATE thinmm_plan_interface ${CMAKE_DL_LIBS})
  set_target_properties(cheat_slowed PROPERTIES OUTPUT_NAME slowed)
  add_dependencies(thinmm_cheats cheat_slowed)
endif()
