add_library(thinmm_headers INTERFACE)
target_include_directories(thinmm_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)
