set(catalogue_file ${PROJECT_SOURCE_DIR}/models/catalogue.json)
set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${catalogue_file})
file(READ ${catalogue_file} catalogue)
file(CONFIGURE OUTPUT catalogue.inc CONTENT "R\"json(@catalogue@)json\"\n" @ONLY)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(infer_hub STATIC ${sources})
target_link_libraries(infer_hub PUBLIC infer_base)
compile_by_folder(infer_hub)

if(WIN32)
  find_carried(curl HEADER curl/curl.h)
  target_link_libraries(infer_hub PRIVATE carried::curl crypt32)
else() # libcurl is opened at the first download, so only its headers are used here
  find_package(CURL REQUIRED)
endif()
target_include_directories(infer_hub SYSTEM PRIVATE ${CURL_INCLUDE_DIRS} ${CMAKE_CURRENT_BINARY_DIR})
