find_package(benchmark REQUIRED)

add_executable(random_model random_model.cpp)
target_link_libraries(random_model PRIVATE infer_library)

add_executable(published_model published_model.cpp)
target_link_libraries(published_model PRIVATE infer_backend infer_formats)

add_executable(kernel_bench kernel_bench.cpp ceilings.cpp)
set_source_files_properties(ceilings.cpp PROPERTIES COMPILE_OPTIONS -march=native)
target_link_libraries(kernel_bench PRIVATE infer_backend benchmark::benchmark)

add_executable(read_rate read_rate.cpp)
target_link_libraries(read_rate PRIVATE infer_base)

add_executable(cache_bench cache_bench.cpp)
target_link_libraries(cache_bench PRIVATE infer_cache benchmark::benchmark)
