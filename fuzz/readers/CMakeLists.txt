# libFuzzer targets for the file readers. They need clang, so ci/fuzz-readers builds them as a project of their own.
cmake_minimum_required(VERSION 3.25)
project(thinmm_reader_fuzzers LANGUAGES CXX)

find_package(fmt REQUIRED)
find_package(nlohmann_json REQUIRED)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
add_compile_options(-gline-tables-only -fsanitize=fuzzer-no-link,address,undefined -fno-sanitize-recover=all
                    -D_GLIBCXX_ASSERTIONS)
add_link_options(-fsanitize=fuzzer,address,undefined)

set(root ${PROJECT_SOURCE_DIR}/../..)
add_library(readers STATIC ${root}/reference/case.cpp ${root}/reference/case_json.cpp
                           ${root}/reference/expert_layer.cpp
                           ${root}/support/input_error.cpp ${root}/reference/safetensors.cpp)
target_include_directories(readers PUBLIC ${root} ${root}/kernels/include)
target_link_libraries(readers PUBLIC fmt::fmt nlohmann_json::nlohmann_json)

foreach(reader safetensors index case)
  add_executable(${reader}_fuzzer ${reader}_fuzzer.cpp)
  target_link_libraries(${reader}_fuzzer PRIVATE readers)
endforeach()
