find_package(CLI11 REQUIRED)
find_package(Boost REQUIRED) # Beast, which is only headers

find_carried(edit HEADER histedit.h)
if(INFER_CARRIED_edit MATCHES "\\.a$") # an archive does not name what it needs
  find_carried(tinfo)
  find_carried(md)
  find_carried(bsd NEEDS md)
  target_link_libraries(carried::edit INTERFACE carried::tinfo carried::bsd)
endif()

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
list(FILTER sources EXCLUDE REGEX "/main\\.cpp$")
add_library(infer_commands STATIC ${sources})
target_link_libraries(infer_commands PUBLIC infer_quantize PRIVATE Boost::boost CLI11::CLI11 carried::edit)
compile_by_folder(infer_commands)
embed_texts(page ${CMAKE_CURRENT_SOURCE_DIR}/serve/page *.html *.css *.js *.svg)
set_source_files_properties(serve/page.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/page)
embed_texts(calibration ${PROJECT_SOURCE_DIR}/models/calibration *.jsonl)
set_source_files_properties(quantize/calibration_source.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/calibration)
target_compile_options(infer_commands PRIVATE $<$<CONFIG:Sanitize>:-O0>) # optimizing it takes longer than its tests run

add_executable(infer main.cpp)
target_link_libraries(infer PRIVATE infer_commands)
set_target_properties(infer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
