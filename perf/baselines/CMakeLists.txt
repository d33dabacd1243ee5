# thinmm.h over a make_plan() that the library linking this defines.
add_library(thinmm_plan_interface OBJECT interface.cpp)
target_include_directories(thinmm_plan_interface PUBLIC ${PROJECT_SOURCE_DIR})
target_link_libraries(thinmm_plan_interface PUBLIC thinmm_headers $<TARGET_NAME_IF_EXISTS:CUDA::cudart>)

add_library(thinmm_stock SHARED experts.cpp stock.cpp)
target_link_libraries(thinmm_stock PRIVATE thinmm_plan_interface Eigen3::Eigen)
if(THINMM_CUDA)
  target_sources(thinmm_stock PRIVATE cublas_plan.cu grouped_experts.cu)
  target_link_libraries(thinmm_stock PRIVATE CUDA::cublas)
endif()
