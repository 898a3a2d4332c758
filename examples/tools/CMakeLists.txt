cmake_minimum_required(VERSION 3.21)
project(tools LANGUAGES CXX)

find_package(infer 0.1 REQUIRED)
add_executable(tools tools.cpp)
target_link_libraries(tools PRIVATE infer::infer)
