add_library(thinmm_headers INTERFACE)
target_include_directories(thinmm_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# Everything that needs no CUDA; the unit tests link it too.
add_library(thinmm_core STATIC
  api/validate.cpp
  format/host_packer.cpp
  host/host_plan.cpp
  host/product.cpp
  plan/weights.cpp)
target_include_directories(thinmm_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR})
target_link_libraries(thinmm_core PUBLIC thinmm_headers)
set_target_properties(thinmm_core PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(thinmm SHARED api/api.cpp)
target_link_libraries(thinmm PUBLIC thinmm_headers PRIVATE thinmm_core)
target_compile_definitions(thinmm PRIVATE THINMM_VERSION="${PROJECT_VERSION}")
# -Bsymbolic keeps our calls to our own functions here when a candidate with the same names is loaded too.
target_link_options(thinmm PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map LINKER:-Bsymbolic)
set_target_properties(thinmm PROPERTIES CXX_VISIBILITY_PRESET hidden VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR})

target_sources(thinmm PRIVATE host/no_device.cpp)
