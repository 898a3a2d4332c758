add_library(infer_blocks STATIC blocks/encoding.cpp blocks/tensor.cpp)
target_compile_options(infer_blocks PRIVATE -fno-trapping-math $<$<CONFIG:Release>:-O3>) # so that the decoders are vectorized
target_include_directories(infer_blocks PUBLIC ${PROJECT_SOURCE_DIR})

add_library(infer_kernels INTERFACE)
target_link_libraries(infer_kernels INTERFACE infer_blocks)

# Compiles some loops with one header of cpu/isa and the flags that follow.
function(add_loops name sources header)
  add_library(infer_kernels_${name} STATIC ${sources})
  target_link_libraries(infer_kernels_${name} PRIVATE infer_blocks)
  target_compile_definitions(infer_kernels_${name} PRIVATE INFER_ISA_HEADER="kernels/cpu/isa/${header}"
                             $<$<CONFIG:Debug,Sanitize>:INFER_PLAIN_LOOPS>)
  target_compile_options(infer_kernels_${name} PRIVATE -fno-math-errno ${ARGN})
  target_link_libraries(infer_kernels INTERFACE infer_kernels_${name})
endfunction()

# The quantizer's rounding needs no dot products, so an instruction set takes that of its `base`, which may be itself.
file(GLOB all_loops CONFIGURE_DEPENDS cpu/*.cpp)
function(add_instruction_set name base header)
  set(loops ${all_loops})
  if(NOT name STREQUAL base)
    list(FILTER loops EXCLUDE REGEX /rounding.cpp$)
  endif()
  add_loops(${name} "${loops}" ${header} ${ARGN})
  target_compile_definitions(infer_kernels_${name} PRIVATE INFER_ISA=${name} INFER_BASE_ISA=${base}
                             INFER_ISA_TABLE=${name}_kernels)
  if(NOT name STREQUAL base)
    target_link_libraries(infer_kernels_${name} PRIVATE infer_kernels_${base})
  endif()
endfunction()

target_compile_definitions(infer_kernels INTERFACE INFER_EMULATE_AVX512=$<BOOL:${INFER_EMULATE_AVX512}>)

add_instruction_set(portable portable portable.h)
if(CMAKE_SYSTEM_PROCESSOR MATCHES "x86_64|AMD64")
  set(avx2 -mavx2 -mfma -mf16c)
  set(avx_vnni ${avx2} -mavxvnni)
  set(avx512bw ${avx2} -mavx512f -mavx512bw -mavx512dq -mavx512vl)
  if(WIN32) # zig takes each flag for exactly one feature
    list(APPEND avx512bw -mevex512)
  endif()
  set(avx512 ${avx512bw} -mavx512vnni)
  set(avx512_bf16 ${avx512} -mavx512bf16)
  set(avx512_vbmi ${avx512} -mavx512vbmi)
  if(INFER_EMULATE_AVX512)
    foreach(set avx_vnni avx512bw avx512 avx512_bf16 avx512_vbmi)
      set(${set} ${avx2} -Og -Wno-psabi -DINFER_PLAIN_LOOPS -DINFER_AVX512_STAND_IN="tests/support/avx512_stand_in.h"
                 -DINFER_AMX_STAND_IN="tests/support/amx_stand_in.h")
    endforeach()
  endif()
  add_instruction_set(avx2 avx2 avx2.h ${avx2})
  add_instruction_set(avx_vnni avx2 avx_vnni.h ${avx_vnni})
  add_instruction_set(avx512bw avx512bw avx512bw.h ${avx512bw})
  add_instruction_set(avx512 avx512bw avx512.h ${avx512})
  add_loops(avx512_bf16 cpu/extensions/bf16_product.cpp avx512_bf16.h ${avx512_bf16})
  add_loops(amx_bf16 cpu/extensions/amx_bf16_product.cpp avx512_bf16.h ${avx512_bf16})
  add_loops(avx512_vbmi cpu/code_book_products.cpp avx512_vbmi.h ${avx512_vbmi} -DINFER_ISA=avx512_vbmi -DINFER_BASE_ISA=avx512bw)
elseif(CMAKE_SYSTEM_PROCESSOR MATCHES "aarch64|arm64")
  set(unscheduled $<$<CXX_COMPILER_ID:GNU>:-fno-schedule-insns>) # GCC's early scheduling spills the tiles' sums
  add_instruction_set(neon_base neon_base neon_base.h -march=armv8-a ${unscheduled})
  add_instruction_set(neon neon_base neon.h -march=armv8.2-a+dotprod ${unscheduled})
  add_instruction_set(neon_i8mm neon_base neon.h -march=armv8.2-a+dotprod+i8mm ${unscheduled})
endif()

add_subdirectory(gpu)
