# Compiles the kernels for each API whose tools are here, and builds the results into infer_gpu_files.
set(INFER_GPU ON CACHE STRING "ON builds the GPU backends whose compilers are found, and HERE those that this machine can use")
set(INFER_CUDA_TARGETS 75 80 90a 100 120 CACHE STRING "Compute capabilities with machine code; the last also gives PTX")
set(INFER_CUDA_KERNELS "" CACHE FILEPATH "The kernels.fatbin of another build of these sources, which saves compiling it")

set(here ${CMAKE_CURRENT_SOURCE_DIR})
set(out ${CMAKE_CURRENT_BINARY_DIR})
file(GLOB portable CONFIGURE_DEPENDS *.inl *.h)
set(files)

add_library(infer_gpu_files STATIC ${out}/files.cpp)
target_link_libraries(infer_gpu_files PRIVATE infer_blocks)

if(INFER_GPU AND NOT INFER_ONLY_BACKENDS)
  find_program(GLSLC glslc)
  find_program(SPIRV_CROSS spirv-cross)
  if(NOT APPLE)
    find_program(NVCC nvcc HINTS $ENV{CUDA_HOME}/bin /usr/local/cuda/bin)
  endif()
  find_path(VULKAN_HEADERS vulkan/vulkan_core.h)
endif()
if(NVCC) # Blackwell needs CUDA 12.8
  execute_process(COMMAND ${NVCC} --list-gpu-code OUTPUT_VARIABLE known)
  foreach(target ${INFER_CUDA_TARGETS})
    string(REGEX MATCH [0-9]+ number ${target})
    if(NOT known MATCHES "sm_${number}\n")
      list(REMOVE_ITEM INFER_CUDA_TARGETS ${target})
      message(STATUS "${NVCC} is too old for sm_${target}, so such cards compile the kernels at their first use")
    endif()
  endforeach()
endif()
if(INFER_GPU STREQUAL "HERE")
  include(cards_here.cmake)
endif()

# The shaders are not optimized here: that would inline every encoding's code before a pipeline picks one.
function(add_shader name source)
  file(CONFIGURE OUTPUT ${name}.comp CONTENT "#version 450\n#include \"prelude.glsl\"\n#include \"${source}.inl\"\n")
  add_custom_command(OUTPUT ${name}.spv DEPENDS ${portable} prelude.glsl
                     COMMAND ${GLSLC} -Werror --target-env=vulkan1.2 -I${here} ${ARGN} ${out}/${name}.comp -o ${name}.spv)
  set(files ${files} ${name}.spv PARENT_SCOPE)
endfunction()

if(GLSLC)
  # Elsewhere than on a Mac, only the tests' stand-in compiles Metal's source.
  if(SPIRV_CROSS AND (APPLE OR INFER_TESTS))
    set(has_metal TRUE)
    target_compile_definitions(infer_gpu_files INTERFACE INFER_HAS_METAL=1)
    file(GLOB metal CONFIGURE_DEPENDS metal/*)
    foreach(name float_experts float_stream simdgroup_flash simdgroup_product)
      add_custom_command(OUTPUT ${name}.metal DEPENDS ${portable} ${metal}
                         COMMAND ${CMAKE_CXX_COMPILER} -x c++ -E -P -undef -nostdinc -I${PROJECT_SOURCE_DIR}
                                 -include ${here}/metal/prelude.inl ${here}/metal/${name}.inl -o ${name}.metal)
      list(APPEND files ${name}.metal)
    endforeach()
  endif()
  foreach(name attend attend_rows blend choose combine convolve copy dot_streams embed enqueue experts gather
               index_scores index_top keep_rows linear merge mix_streams pick pool prepare repack round_rows softmax
               store stream tile top_k)
    add_shader(${name} ${name})
    if(has_metal)
      add_custom_command(OUTPUT ${name}.metal DEPENDS ${out}/${name}.spv
                         COMMAND ${SPIRV_CROSS} --msl --msl-version 30000 ${name}.spv --output ${name}.metal)
      list(APPEND files ${name}.metal)
    endif()
  endforeach()
  add_shader(experts_dot experts -DINTEGER_DOT)
  add_shader(stream_dot stream -DINTEGER_DOT)
  add_shader(tile_dot tile -DINTEGER_DOT)
  file(CONFIGURE OUTPUT probe.comp CONTENT "#version 450\n#extension GL_KHR_cooperative_matrix : require\nvoid main() {}\n")
  execute_process(COMMAND ${GLSLC} ${out}/probe.comp -o ${out}/probe.spv RESULT_VARIABLE too_old ERROR_QUIET)
  if(too_old)
    message(STATUS "Vulkan's cooperative matrices are left out: ${GLSLC} is too old")
  else()
    add_shader(cooperative cooperative -DCOOPERATIVE)
    add_shader(cooperative_flash cooperative_flash -DCOOPERATIVE)
  endif()
endif()

if(GLSLC AND VULKAN_HEADERS)
  target_compile_definitions(infer_gpu_files INTERFACE INFER_HAS_VULKAN=1)
  target_include_directories(infer_gpu_files SYSTEM INTERFACE ${VULKAN_HEADERS})
elseif(NOT APPLE AND (NOT INFER_GPU STREQUAL "HERE" OR has_card))
  message(STATUS "Vulkan is left out: it needs glslc and the Vulkan headers")
endif()
if(APPLE AND NOT (GLSLC AND SPIRV_CROSS))
  message(STATUS "Metal is left out: it needs glslc and spirv-cross")
endif()

if(NVCC)
  get_filename_component(toolkit ${NVCC} REALPATH)
  find_path(CUDA_HEADERS cuda.h NO_CMAKE_FIND_ROOT_PATH
            HINTS ${toolkit}/../../include ${toolkit}/../../targets/${CMAKE_HOST_SYSTEM_PROCESSOR}-linux/include)
endif()
if(NVCC AND CUDA_HEADERS AND INFER_CUDA_KERNELS)
  configure_file(${INFER_CUDA_KERNELS} kernels.fatbin COPYONLY)
elseif(NVCC AND CUDA_HEADERS)
  file(GLOB cuda CONFIGURE_DEPENDS cuda/*)
  list(TRANSFORM INFER_CUDA_TARGETS REPLACE ".+" "-gencode=arch=compute_\\0,code=sm_\\0" OUTPUT_VARIABLE targets)
  list(GET INFER_CUDA_TARGETS -1 newest)
  string(REGEX MATCH [0-9]+ newest ${newest}) # without what only that generation has
  # A kernel that spills registers loses a sixth of its speed, so that counts as a warning. Those that are
  # suppressed are about the code for other encodings, which is never reached.
  add_custom_command(OUTPUT kernels.fatbin DEPENDS ${portable} ${cuda} COMMAND_EXPAND_LISTS
                     COMMAND ${NVCC} -fatbin --threads 2 -std=c++20 --expt-relaxed-constexpr --use_fast_math --fmad=false -Xfatbin=-compress-all
                             -diag-suppress=63,128,186 -Xptxas=--warn-on-spills "$<$<BOOL:${INFER_WARNINGS_AS_ERRORS}>:-Xptxas=--warning-as-error>"
                             ${targets} -gencode=arch=compute_${newest},code=compute_${newest}
                             -I${PROJECT_SOURCE_DIR} ${here}/cuda/kernels.cu -o kernels.fatbin)
endif()
if(NVCC AND CUDA_HEADERS)
  list(APPEND files kernels.fatbin)
  target_compile_definitions(infer_gpu_files INTERFACE INFER_HAS_CUDA=1)
  target_include_directories(infer_gpu_files SYSTEM INTERFACE ${CUDA_HEADERS})
elseif(NOT APPLE AND (NOT INFER_GPU STREQUAL "HERE" OR INFER_CUDA_TARGETS))
  message(STATUS "CUDA is left out: it needs nvcc")
endif()

set(entries)
foreach(file ${files})
  string(MAKE_C_IDENTIFIER ${file} symbol)
  string(APPEND entries " X(${symbol}, \"${file}\")")
endforeach()
configure_file(files.cpp.in files.cpp @ONLY)
list(TRANSFORM files PREPEND ${out}/)
target_sources(infer_gpu_files PRIVATE ${files})
set_source_files_properties(${out}/files.cpp PROPERTIES OBJECT_DEPENDS "${files}")
set_target_properties(infer_gpu_files PROPERTIES CXX_COMPILER_LAUNCHER "") # a cache would not see the files change
