find_package(CLI11 REQUIRED)
find_package(Boost REQUIRED) # Beast, which is only headers

if(NOT WIN32)
  find_carried(edit HEADER histedit.h)
endif()
if(INFER_CARRIED_edit MATCHES "\\.a$") # an archive does not name what it needs
  find_carried(tinfo)
  find_carried(md)
  find_carried(bsd NEEDS md)
  target_link_libraries(carried::edit INTERFACE carried::tinfo carried::bsd)
endif()

find_sources(sources *.cpp)
list(REMOVE_ITEM sources main.cpp)
add_library(infer_commands STATIC ${sources})
target_link_libraries(infer_commands PUBLIC infer_quantize PRIVATE Boost::boost CLI11::CLI11
                      $<TARGET_NAME_IF_EXISTS:carried::edit>)
compile_by_folder(infer_commands)
embed_texts(page ${CMAKE_CURRENT_SOURCE_DIR}/serve/page *.html *.css *.js *.svg)
set_source_files_properties(serve/page.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/page)
embed_texts(calibration ${PROJECT_SOURCE_DIR}/models/calibration *.jsonl)
set_source_files_properties(quantize/calibration_source.cpp PROPERTIES INCLUDE_DIRECTORIES ${CMAKE_CURRENT_BINARY_DIR}/calibration)
target_compile_options(infer_commands PRIVATE $<$<CONFIG:Sanitize>:-O0>) # optimizing it takes longer than its tests run

add_executable(infer main.cpp)
target_link_libraries(infer PRIVATE infer_commands)
set_target_properties(infer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
if(WIN32)
  enable_language(RC)
  target_sources(infer PRIVATE ${PROJECT_SOURCE_DIR}/packaging/windows/infer.rc)
  target_link_options(infer PRIVATE LINKER:--stack,8388608) # for every thread; templates need it
endif()
