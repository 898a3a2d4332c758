# One static library a folder. docs/architecture.md says what each may include.
function(add_room name)
  find_sources(sources ${name}/*.cpp)
  add_library(infer_${name} STATIC ${sources})
  target_link_libraries(infer_${name} PUBLIC ${ARGN})
  compile_by_folder(infer_${name})
endfunction()

find_package(Threads REQUIRED)
add_room(base Threads::Threads ${CMAKE_DL_LIBS} $<$<PLATFORM_ID:Darwin>:iconv>)
target_include_directories(infer_base PUBLIC ${PROJECT_SOURCE_DIR} ${PROJECT_SOURCE_DIR}/src)
# These compile fmt itself, which the others must not see.
set_source_files_properties(base/format.cpp base/log.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
target_compile_definitions(infer_base PUBLIC INFER_VERSION="${PROJECT_VERSION}")

# These are used as headers only, so the program needs none of them at run time, and cross builds need no more.
find_path(FMT_HEADERS fmt/format.h REQUIRED)
find_path(SPDLOG_HEADERS spdlog/logger.h REQUIRED)
find_path(JSON_HEADERS nlohmann/json.hpp REQUIRED)
find_path(BOOST_HEADERS boost/beast.hpp REQUIRED)
target_include_directories(infer_base SYSTEM PUBLIC ${FMT_HEADERS} ${SPDLOG_HEADERS} ${JSON_HEADERS} PRIVATE ${BOOST_HEADERS})

if(WIN32)
  target_link_libraries(infer_base PUBLIC advapi32 bcrypt mswsock ws2_32)
elseif(INFER_ONLY_BACKENDS) # which hash nothing, and are also built for machines whose libraries are not here
  set_source_files_properties(base/posix/sha.cpp PROPERTIES HEADER_FILE_ONLY ON)
else()
  find_carried(crypto HEADER openssl/sha.h)
  target_link_libraries(infer_base PRIVATE carried::crypto)
endif()

add_room(graph infer_base infer_blocks)
add_room(backend infer_graph infer_kernels)
target_link_libraries(infer_backend PRIVATE infer_gpu_files)
# The drivers have the same parts under the same names.
set_source_files_properties(backend/gpu/cuda.cpp backend/gpu/metal.cpp PROPERTIES SKIP_UNITY_BUILD_INCLUSION ON)
if(INFER_ONLY_BACKENDS)
  return()
endif()

find_carried(z)
find_carried(minizip HEADER minizip/unzip.h NEEDS z)
find_carried(pcre2-8 HEADER pcre2.h)
find_carried(pugixml HEADER pugixml.hpp)
find_path(PROTOZERO_HEADERS protozero/pbf_reader.hpp REQUIRED)
add_room(formats infer_base infer_blocks carried::minizip carried::pcre2-8 carried::pugixml)
target_include_directories(infer_formats SYSTEM PRIVATE ${PROTOZERO_HEADERS})

add_room(arch infer_graph infer_formats)
find_carried(xxhash HEADER xxhash.h)
add_room(cache infer_base carried::xxhash)
add_room(sample infer_base carried::pcre2-8)

find_carried(utf8proc HEADER utf8proc.h)
add_room(jinja infer_base carried::utf8proc)
target_include_directories(infer_jinja SYSTEM PRIVATE ${BOOST_HEADERS})
add_room(text infer_formats carried::utf8proc)
target_include_directories(infer_text SYSTEM PRIVATE ${PROTOZERO_HEADERS})

add_subdirectory(hub)

find_carried(jpeg HEADER jpeglib.h)
find_carried(png HEADER png.h NEEDS z)
find_carried(webp HEADER webp/decode.h)
find_carried(webpdemux NEEDS webp)
add_room(media infer_base carried::jpeg carried::png carried::webpdemux)
target_compile_options(infer_media PRIVATE $<$<CONFIG:Release>:-O3>) # plain loops are vectorized

add_room(engine infer_arch infer_backend infer_cache infer_sample infer_text)
target_include_directories(infer_engine PUBLIC ${PROJECT_SOURCE_DIR}/include)
target_compile_features(infer_engine PUBLIC cxx_std_20)

add_room(chat infer_engine infer_jinja infer_media)
include(${PROJECT_SOURCE_DIR}/cmake/embed_texts.cmake)
embed_texts(templates ${PROJECT_SOURCE_DIR}/models/templates *.jinja)
set_source_files_properties(chat/builtin_templates.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/templates)
add_room(api infer_chat)
add_room(library infer_api infer_hub)
add_library(infer::infer ALIAS infer_library)

find_package(Eigen3 REQUIRED NO_MODULE)
add_room(quantize infer_library)
target_link_libraries(infer_quantize PRIVATE Eigen3::Eigen)
target_compile_options(infer_quantize PRIVATE -fno-math-errno -fno-trapping-math $<$<CONFIG:Release>:-O3>) # plain loops are vectorized
