# One static library a folder. docs/architecture.md says what each may include.
function(add_room name)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  add_library(infer_${name} STATIC ${sources})
  target_link_libraries(infer_${name} PUBLIC ${ARGN})
endfunction()

find_package(Threads REQUIRED)
add_room(base Threads::Threads ${CMAKE_DL_LIBS})
target_include_directories(infer_base PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
target_compile_definitions(infer_base PUBLIC INFER_VERSION="${PROJECT_VERSION}")

# These are used as headers only, so the program needs none of them at run time, and cross builds need no more.
find_path(FMT_HEADERS fmt/format.h REQUIRED)
find_path(SPDLOG_HEADERS spdlog/logger.h REQUIRED)
find_path(JSON_HEADERS nlohmann/json.hpp REQUIRED)
target_include_directories(infer_base SYSTEM PUBLIC ${FMT_HEADERS} ${SPDLOG_HEADERS} ${JSON_HEADERS})

add_room(graph infer_base infer_blocks)
add_room(backend infer_graph infer_kernels infer_gpu_files)
if(INFER_ONLY_BACKENDS)
  return()
endif()

find_path(MINIZIP_HEADERS minizip/unzip.h REQUIRED)
find_library(MINIZIP NAMES libminizip.a minizip REQUIRED)
find_library(ZLIB NAMES libz.a z REQUIRED)
find_path(PROTOZERO_HEADERS protozero/pbf_reader.hpp REQUIRED)
find_package(PkgConfig REQUIRED)
pkg_check_modules(PCRE2 REQUIRED IMPORTED_TARGET libpcre2-8)
add_room(formats infer_base infer_blocks ${MINIZIP} ${ZLIB} PkgConfig::PCRE2)
target_include_directories(infer_formats SYSTEM PRIVATE ${MINIZIP_HEADERS} ${PROTOZERO_HEADERS})

add_room(arch infer_graph infer_formats)
add_room(cache infer_base)
add_room(sample infer_base)

pkg_check_modules(UTF8PROC REQUIRED IMPORTED_TARGET libutf8proc)
add_room(text infer_formats PkgConfig::PCRE2 PkgConfig::UTF8PROC)

add_subdirectory(hub)

add_room(engine infer_arch infer_backend infer_cache infer_hub infer_sample infer_text)
target_include_directories(infer_engine PUBLIC ${PROJECT_SOURCE_DIR}/include)

find_package(Eigen3 REQUIRED NO_MODULE)
add_room(quantize infer_engine)
target_link_libraries(infer_quantize PRIVATE Eigen3::Eigen)
target_compile_options(infer_quantize PRIVATE -fno-math-errno -fno-trapping-math $<$<CONFIG:Release>:-O3>) # plain loops are vectorized
