cmake_minimum_required(VERSION 3.21)
project(answer LANGUAGES CXX)

find_package(infer 0.1 REQUIRED)
add_executable(answer answer.cpp)
target_link_libraries(answer PRIVATE infer::infer)
