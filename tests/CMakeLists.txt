# Test code gains nothing from optimization, and builds twice as fast without.
add_compile_options(-O0)

if(CMAKE_CROSSCOMPILING)
  add_subdirectory(/usr/src/googletest googletest EXCLUDE_FROM_ALL)
else()
  find_package(GTest REQUIRED)
endif()

set(INFER_TEST_DATA ${PROJECT_SOURCE_DIR}/../shared/data CACHE PATH "Vocabulary and chat template cases")

file(GLOB support_sources CONFIGURE_DEPENDS support/*.cpp)
if(INFER_ONLY_BACKENDS)
  list(FILTER support_sources EXCLUDE REGEX hub_server)
endif()
add_library(test_support STATIC ${support_sources})
target_link_libraries(test_support PUBLIC infer_base infer_blocks GTest::gtest GTest::gmock)
compile_by_folder(test_support)
target_compile_definitions(test_support PRIVATE FIXTURES="${CMAKE_CURRENT_SOURCE_DIR}/fixtures"
                           TEST_DATA="${INFER_TEST_DATA}")

add_custom_target(unit_tests)

# What the suites for the CPU leave out.
set(left_out Gpu/*:FaultyDriver.*:TwoApis.*)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize" AND INFER_SANITIZERS MATCHES thread)
  # The instruction sets share the code that divides work among threads, so AVX2 or NEON stands for all.
  string(APPEND left_out :*/portable:*/avx_vnni:*/avx512*:*/amx:*/neon_*:*/Families.MatchTransformersFromTheFolder/*)
elseif(INFER_EMULATE_AVX512)
  # The release build tests what this CPU has. Plain AVX-512 stays, since it takes VBMI only where there is one.
  string(APPEND left_out :*/portable:*/avx2)
  file(STRINGS /proc/cpuinfo flags REGEX ^flags LIMIT_COUNT 1)
  foreach(set avx_vnni avx512bw avx512_bf16)
    if(flags MATCHES " ${set}")
      string(APPEND left_out :*/${set})
    endif()
  endforeach()
endif()

# One program a folder. Those labelled `unit` also run under the sanitizers.
function(add_suite name label)
  file(GLOB_RECURSE sources CONFIGURE_DEPENDS ${name}/*.cpp)
  list(FILTER sources EXCLUDE REGEX /stand_in/)
  add_executable(${name}_test ${sources})
  target_link_libraries(${name}_test PRIVATE test_support GTest::gtest_main ${ARGN})
  compile_by_folder(${name}_test)
  add_test(NAME ${name} COMMAND ${name}_test)
  set_tests_properties(${name} PROPERTIES LABELS ${label})
  if(NOT label STREQUAL "gpu") # these expect the CPU's exact results, so they must find no GPU
    set_tests_properties(${name} PROPERTIES ENVIRONMENT "CUDA_VISIBLE_DEVICES=;VK_ICD_FILENAMES=none;GTEST_FILTER=-${left_out}")
  endif()
  if(label STREQUAL "unit")
    add_dependencies(unit_tests ${name}_test)
  endif()
endfunction()

add_suite(backend unit infer_backend)
if(INFER_ONLY_BACKENDS) # the only suite, so it runs as two halves
  add_test(NAME backend_rest COMMAND backend_test)
  get_test_property(backend ENVIRONMENT environment)
  set_tests_properties(backend PROPERTIES ENVIRONMENT "${environment};GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=0")
  set_tests_properties(backend_rest PROPERTIES ENVIRONMENT "${environment};GTEST_TOTAL_SHARDS=2;GTEST_SHARD_INDEX=1")
  return()
endif()

add_suite(base unit)
add_suite(blocks unit infer_formats)
add_suite(formats unit infer_formats)
add_suite(text unit infer_text)
add_suite(media unit infer_media infer_formats)
add_suite(graph unit infer_graph)
add_suite(arch unit infer_arch)
add_suite(cache unit infer_cache)
add_suite(sample unit infer_sample)
add_suite(hub unit infer_hub)
add_suite(engine unit infer_quantize)
add_suite(chat unit infer_library)
add_suite(library unit infer_library)
add_suite(quantize unit infer_quantize)

# Other builds only compile the fuzzer's sources.
add_library(fuzz_targets OBJECT fuzz/entry.cpp fuzz/model_targets.cpp fuzz/output_targets.cpp
                                fuzz/protocol_targets.cpp fuzz/text_targets.cpp)
target_link_libraries(fuzz_targets PUBLIC test_support infer_commands)
compile_by_folder(fuzz_targets)
if(CMAKE_BUILD_TYPE STREQUAL "Sanitize" AND INFER_SANITIZERS MATCHES address)
  foreach(parsing infer_base infer_formats infer_jinja infer_text infer_graph infer_arch infer_sample infer_hub infer_engine
                  infer_media infer_chat infer_api infer_library infer_commands)
    target_compile_options(${parsing} PRIVATE -fsanitize=fuzzer-no-link)
  endforeach()
  set_source_files_properties(${PROJECT_SOURCE_DIR}/src/quantize/importance_file.cpp TARGET_DIRECTORY infer_quantize
                              PROPERTIES COMPILE_OPTIONS -fsanitize=fuzzer-no-link)
  add_executable(fuzzer)
  target_link_libraries(fuzzer PRIVATE fuzz_targets -fsanitize=fuzzer)
  add_test(NAME fuzz COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/fuzz/run.sh)
  set_tests_properties(fuzz PROPERTIES LABELS fuzz COST 1000) # the longest, so it starts first
endif()

find_package(PkgConfig REQUIRED)
pkg_check_modules(VTERM REQUIRED IMPORTED_TARGET vterm)
add_suite(tools program infer_quantize PkgConfig::VTERM)
add_dependencies(tools_test infer)
target_compile_definitions(tools_test PRIVATE PROGRAM_FOLDER="$<TARGET_FILE_DIR:infer>")
foreach(name serve package manual)
  add_test(NAME ${name} COMMAND ${PROJECT_SOURCE_DIR}/build/python/bin/python -B -m pytest -q -rs -p no:cacheprovider
                                ${CMAKE_CURRENT_SOURCE_DIR}/${name})
  set_tests_properties(${name} PROPERTIES LABELS program
                       ENVIRONMENT "INFER=${PROJECT_BINARY_DIR}/infer;INFER_TEST_DATA=${INFER_TEST_DATA}")
endforeach()
set_tests_properties(serve PROPERTIES COST 1000) # under ThreadSanitizer it is the longest, so it starts first
add_suite(real download infer_quantize)
target_compile_definitions(real_test PRIVATE PUBLISHED_FILES="${PROJECT_SOURCE_DIR}/build/published")

# The same programs run on each kind of device, which their suites' names choose.
# Those labelled `gpu-long` wait many minutes for a driver's compiler.
add_suite(gpu gpu infer_quantize infer_gpu_files)
set_tests_properties(gpu PROPERTIES ENVIRONMENT "GTEST_FILTER=Placing.*:Planning.*:VulkanCards.*")
function(add_gpu_run name label suite filter)
  add_test(NAME ${name} COMMAND ${suite}_test --gtest_filter=${filter})
  set_tests_properties(${name} PROPERTIES LABELS gpu-${label} FAIL_REGULAR_EXPRESSION "Validation (Error|Warning)|SYNC-|Running 0 tests"
                       ENVIRONMENT "XDG_CACHE_HOME=${CMAKE_CURRENT_BINARY_DIR}/cache;${ARGN}")
endfunction()

get_target_property(gpu_backends infer_gpu_files INTERFACE_COMPILE_DEFINITIONS)
if(gpu_backends MATCHES VULKAN)
  set(validated VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
      VK_LAYER_ENABLES=VK_VALIDATION_FEATURE_ENABLE_SYNCHRONIZATION_VALIDATION_EXT)
  add_gpu_run(vulkan models gpu */vulkan-*Match* ${validated})
  add_gpu_run(vulkan_families long gpu *Match*/vulkan-*EveryOp* ${validated})
  add_gpu_run(vulkan_selftest ops gpu *EveryOp*/vulkan ${validated})
  add_gpu_run(vulkan_ops long backend */vulkan ${validated})
  add_gpu_run(vulkan_real models real */vulkan ${validated})
  add_gpu_run(vulkan_commands models tools Gpu/* ${validated})
  set(radv VK_ICD_FILENAMES=/usr/share/vulkan/icd.d/radeon_icd.${CMAKE_SYSTEM_PROCESSOR}.json)
  add_gpu_run(vulkan_amd ops gpu Radv.*Common*Rdna3 ${radv})
  add_gpu_run(vulkan_amd_rest long gpu Radv.*-*Common*Rdna3 ${radv})
  add_gpu_run(vulkan_plain ops gpu VulkanPlain.* ${validated} LP_NATIVE_VECTOR_WIDTH=128) # subgroups of four
  set(INFER_NEWER_VULKAN "" CACHE PATH "A prefix with a lavapipe and validation layers that know cooperative matrices")
  if(INFER_NEWER_VULKAN)
    file(GLOB driver ${INFER_NEWER_VULKAN}/share/vulkan/icd.d/lvp_icd*.json)
    add_gpu_run(vulkan_cooperative long gpu VulkanCooperative.* VK_INSTANCE_LAYERS=VK_LAYER_KHRONOS_validation
                VK_LAYER_VALIDATE_SYNC=1 VK_ICD_FILENAMES=${driver} LD_LIBRARY_PATH=${INFER_NEWER_VULKAN}/lib
                VK_LAYER_PATH=${INFER_NEWER_VULKAN}/share/vulkan/explicit_layer.d)
  endif()
endif()

function(add_stand_in name)
  find_package(Boost REQUIRED COMPONENTS context)
  add_library(${name}_stand_in SHARED gpu/stand_in/workgroup.cpp ${ARGN})
  set_target_properties(${name}_stand_in PROPERTIES LIBRARY_OUTPUT_DIRECTORY stand_in)
  target_include_directories(${name}_stand_in PRIVATE ${PROJECT_SOURCE_DIR})
  target_compile_options(${name}_stand_in PRIVATE -O1 -fvisibility-inlines-hidden -fno-strict-aliasing -ffp-contract=off)
  target_link_libraries(${name}_stand_in PRIVATE Boost::context)
  add_dependencies(gpu_test ${name}_stand_in)
endfunction()

find_program(CLANG clang++)
if(gpu_backends MATCHES METAL AND CLANG AND NOT APPLE)
  # The loader takes a library that is loaded already for any path that equals its soname.
  add_stand_in(metal gpu/stand_in/metal/runtime.cpp)
  file(CONFIGURE OUTPUT objc.cpp CONTENT "")
  add_library(objc_stand_in SHARED ${CMAKE_CURRENT_BINARY_DIR}/objc.cpp)
  set_target_properties(metal_stand_in objc_stand_in PROPERTIES NO_SONAME ON)
  target_link_options(metal_stand_in PRIVATE LINKER:-soname,/System/Library/Frameworks/Metal.framework/Metal)
  target_link_options(objc_stand_in PRIVATE LINKER:-soname,/usr/lib/libobjc.A.dylib LINKER:--no-as-needed $<TARGET_FILE:metal_stand_in>)
  target_compile_definitions(metal_stand_in PRIVATE
    COMPILE="python3 -B '${CMAKE_CURRENT_SOURCE_DIR}/gpu/stand_in/metal/compile.py' '${CMAKE_CURRENT_BINARY_DIR}/metal'")
  add_dependencies(objc_stand_in metal_stand_in)
  add_dependencies(gpu_test objc_stand_in)
  set(metal LD_PRELOAD=$<TARGET_FILE:metal_stand_in>:$<TARGET_FILE:objc_stand_in>)
  add_gpu_run(metal models gpu */metal-*EveryOp* ${metal})
  add_gpu_run(metal_selftest ops gpu *EveryOp*/metal:MetalStandIn.* ${metal})
  add_gpu_run(metal_ops ops backend */metal ${metal})
endif()

if(gpu_backends MATCHES CUDA)
  add_stand_in(cuda gpu/stand_in/cuda/driver.cpp gpu/stand_in/cuda/kernels.cpp)
  set_target_properties(cuda_stand_in PROPERTIES OUTPUT_NAME cuda SOVERSION 1)
  target_include_directories(cuda_stand_in SYSTEM PRIVATE ${CUDA_HEADERS})
  set(stand_in LD_LIBRARY_PATH=$<TARGET_FILE_DIR:cuda_stand_in> VK_ICD_FILENAMES=none)
  add_gpu_run(cuda models gpu */cuda:CudaEngine.*-*EveryOp* ${stand_in})
  add_gpu_run(cuda_selftest ops gpu *EveryOp*/cuda:StandIn.* ${stand_in})
  add_gpu_run(cuda_ops ops backend */cuda ${stand_in})
  add_gpu_run(cuda_drivers models tools FaultyDriver.* ${stand_in})
  if(metal)
    add_gpu_run(cuda_then_metal models tools TwoApis.* ${stand_in} ${metal})
  endif()
endif()

get_target_property(kernel_libraries infer_kernels INTERFACE_LINK_LIBRARIES)
list(FILTER kernel_libraries INCLUDE REGEX "^infer_kernels_")
list(TRANSFORM kernel_libraries REPLACE ".+" "$<TARGET_FILE:\\0>")
add_test(NAME kernels COMMAND ${CMAKE_CURRENT_SOURCE_DIR}/kernels_export_nothing_shared.sh ${kernel_libraries})

# Any mistyped model name may be asked of Ollama's registry. This is no URL, so a test without its own mock opens no connection.
get_directory_property(all_tests TESTS)
set_property(TEST ${all_tests} APPEND PROPERTY ENVIRONMENT INFER_OLLAMA_REGISTRY=none)
