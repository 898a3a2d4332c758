find_package(CLI11 REQUIRED)
find_package(Boost REQUIRED) # Beast, which is only headers
find_package(PkgConfig REQUIRED)
pkg_check_modules(EDIT REQUIRED IMPORTED_TARGET libedit)

file(GLOB_RECURSE sources CONFIGURE_DEPENDS *.cpp)
add_executable(infer ${sources})
target_link_libraries(infer PRIVATE infer_engine infer_quantize Boost::boost CLI11::CLI11 PkgConfig::EDIT)
set_target_properties(infer PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR})
