add_library(thinmm_headers INTERFACE)
target_include_directories(thinmm_headers INTERFACE $<BUILD_INTERFACE:${CMAKE_CURRENT_SOURCE_DIR}/include>)

# The tuned tables, as string literals.
file(GLOB tables CONFIGURE_DEPENDS dispatch/tables/*.table)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${tables})
set(table_literals "")
foreach(table IN LISTS tables)
  file(READ ${table} text)
  string(APPEND table_literals "R\"table(${text})table\",\n")
endforeach()
file(CONFIGURE OUTPUT built_in_tables.inc CONTENT "@table_literals@" @ONLY)

option(THINMM_ENVIRONMENT "OFF builds a library that reads no variable and no file" ON)
set(THINMM_ONLY_ROUTES "" CACHE STRING "Build just the Hopper kernels of these routes, between spaces; empty for all")
if(THINMM_ONLY_ROUTES)
  add_compile_definitions(THINMM_ONLY_ROUTES="${THINMM_ONLY_ROUTES}")
endif()
set(environment api/no_environment.cpp)
if(THINMM_ENVIRONMENT)
  set(environment api/environment.cpp)
endif()

# Everything that needs no CUDA; the unit tests link it too.
add_library(thinmm_core STATIC)
thinmm_joined_sources(thinmm_core core
  ${environment}
  api/host_experts.cpp
  api/host_plan.cpp
  api/kinds.cpp
  api/regions.cpp
  api/validate.cpp
  dispatch/dispatcher.cpp
  dispatch/ranking.cpp
  dispatch/route_name.cpp
  dispatch/summation.cpp
  dispatch/table.cpp
  dispatch/words.cpp
  format/host_packer.cpp
  host/experts.cpp
  host/product.cpp
  plan/expert_weights.cpp
  plan/weights.cpp
  sm90/experts/schedule.cpp
  sm90/packed/kind.cpp
  sm90/parts/cost.cpp
  sm90/parts/geometry.cpp
  sm90/parts/hopper_kind.cpp
  sm90/plain/kind.cpp
  sm90/plain/pair_order.cpp
  sm90/stream/kind.cpp
  sm90/wide/kind.cpp)
target_include_directories(thinmm_core PUBLIC ${CMAKE_CURRENT_SOURCE_DIR} ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(thinmm_core PUBLIC thinmm_headers)
set_target_properties(thinmm_core PROPERTIES CXX_VISIBILITY_PRESET hidden)

add_library(thinmm SHARED api/api.cpp api/experts_api.cpp)
target_link_libraries(thinmm PUBLIC thinmm_headers PRIVATE thinmm_core)
target_compile_definitions(thinmm PRIVATE THINMM_VERSION="${PROJECT_VERSION}")
# -Bsymbolic keeps our calls to our own functions here when a candidate with the same names is loaded too.
target_link_options(thinmm PRIVATE LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/api/exports.map LINKER:-Bsymbolic)
set_target_properties(thinmm PROPERTIES CXX_VISIBILITY_PRESET hidden VERSION ${PROJECT_VERSION}
                                        SOVERSION ${PROJECT_VERSION_MAJOR})

if(THINMM_CUDA)
  # cuBLASLt's tiles as {id, {rows, columns}}.
  find_file(THINMM_CUBLASLT_HEADER cublasLt.h PATHS ${CUDAToolkit_INCLUDE_DIRS} NO_DEFAULT_PATH REQUIRED)
  set(tile_pattern "^ *CUBLASLT_MATMUL_TILE_([0-9]+)x([0-9]+) = ([0-9]+),.*")
  file(STRINGS ${THINMM_CUBLASLT_HEADER} tiles REGEX "${tile_pattern}")
  list(TRANSFORM tiles REPLACE "${tile_pattern}" "{\\3, {\\1, \\2}}")
  list(JOIN tiles ",\n" tiles)
  file(CONFIGURE OUTPUT cublaslt_tiles.inc CONTENT "@tiles@" @ONLY)

  # wgmma exists on sm_90a alone. ccache would take -gencode for -g, and tie the objects to their folder.
  add_library(thinmm_sm90 OBJECT sm90/packed/launch.cu sm90/plain/launch.cu sm90/stream/launch.cu sm90/wide/launch.cu)
  target_link_libraries(thinmm_sm90 PRIVATE thinmm_headers)
  target_include_directories(thinmm_sm90 PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  target_compile_options(thinmm_sm90 PRIVATE --generate-code=arch=compute_90a,code=sm_90a -Xfatbin=-compress-all)
  set_target_properties(thinmm_sm90 PROPERTIES CUDA_ARCHITECTURES OFF)

  target_sources(thinmm PRIVATE cuda/device_packer.cu cuda/device_unpacker.cu cuda/general.cu)
  thinmm_joined_sources(thinmm device
    api/cards.cpp
    api/choices.cpp
    api/device_plan.cpp
    api/user_table.cpp
    cublaslt/heuristic.cpp
    cublaslt/matmul.cpp
    cublaslt/routes.cpp
    cublaslt/search.cpp
    cuda/context.cpp
    cuda/driver.cpp
    cuda/runtime.cpp
    sm90/launcher.cpp
    sm90/parts/tensor_map.cpp)
  target_link_libraries(thinmm PRIVATE thinmm_sm90 CUDA::cudart_static CUDA::cublasLt)
else()
  target_sources(thinmm PRIVATE api/no_device.cpp)
endif()

if(THINMM_CUDA AND NOT THINMM_ONLY_ROUTES)
  target_sources(thinmm_sm90 PRIVATE sm90/experts/launch.cu)
  target_sources(thinmm PRIVATE api/device_experts.cpp)
else()
  target_sources(thinmm PRIVATE api/no_device_experts.cpp)
endif()

if(THINMM_BUILD_GATE)
  thinmm_add_test(kernels_test LABEL host LIBRARIES thinmm_core
                  SOURCES api/environment_test.cpp dispatch/dispatch_test.cpp format/format_test.cpp
                          sm90/experts/schedule_test.cpp sm90/geometry_test.cpp sm90/plain/pair_order_test.cpp)

  add_executable(thinmm-fit-cost EXCLUDE_FROM_ALL dispatch/fit_cost.cpp)
  target_link_libraries(thinmm-fit-cost PRIVATE thinmm_core Eigen3::Eigen nlohmann_json::nlohmann_json)

  thinmm_add_test(ext_test SOURCES api/experts_test.cpp api/ext_test.cpp api/routes_test.cpp
                  LIBRARIES thinmm $<TARGET_NAME_IF_EXISTS:CUDA::cudart>
                  GROUPS ext_gpu=Gpu/*)
  target_include_directories(ext_test PRIVATE ${CMAKE_CURRENT_SOURCE_DIR})
  thinmm_add_command_test(exports LABEL install COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/api/exports_test.sh
                          $<TARGET_FILE:thinmm> ${CMAKE_CURRENT_SOURCE_DIR}/include)
endif()
