add_library(thinmm_tune STATIC)
thinmm_cold_sources(thinmm_tune compact_bench.cpp lags.cpp range_merge.cpp range_split.cpp route_bench.cpp
                    route_search.cpp tuner.cpp)
target_link_libraries(thinmm_tune PUBLIC thinmm_client)

if(THINMM_CUDA)
  add_library(thinmm_tune_handlers STATIC)
  thinmm_cold_sources(thinmm_tune_handlers handlers.cpp)
  target_link_libraries(thinmm_tune_handlers PUBLIC thinmm_timing)
endif()

thinmm_add_test(tune_test LABEL host SOURCES tune_test.cpp LIBRARIES thinmm_tune)
