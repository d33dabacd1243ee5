# A project of its own, which knows thinmm only as installed.
cmake_minimum_required(VERSION 3.16)
project(consumer LANGUAGES C CXX)

find_package(thinmm 0.1 REQUIRED)

set(CMAKE_C_STANDARD 99)
set(CMAKE_CXX_STANDARD 17)
add_compile_options(-Wall -Wextra -Wpedantic -Werror)

add_executable(from_c from_c.c)
add_executable(from_cpp from_cpp.cpp)
target_link_libraries(from_c PRIVATE thinmm::thinmm)
target_link_libraries(from_cpp PRIVATE thinmm::thinmm)
