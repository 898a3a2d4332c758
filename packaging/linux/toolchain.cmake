# Compiles against an old glibc, and links the C++ runtime in. The first use gets the compilers.
set(oldest_glibc 2.28)
cmake_path(SET linux_tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/linux-tools)
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/prepare.sh ${linux_tools} ${oldest_glibc} COMMAND_ERROR_IS_FATAL ANY)

set(CMAKE_CXX_COMPILER ${linux_tools}/conda/bin/x86_64-conda-linux-gnu-g++)
set(CMAKE_CXX_FLAGS_INIT -Wno-array-bounds) # GCC 12.4 reports assigning a list of one item to a vector
set(CMAKE_EXE_LINKER_FLAGS_INIT "-static-libstdc++ -static-libgcc")
set(CMAKE_PROGRAM_PATH ${linux_tools}/conda/bin)
set(CMAKE_INCLUDE_PATH ${linux_tools}/include ${linux_tools}/vulkan)
set(CMAKE_LIBRARY_ARCHITECTURE x86_64-linux-gnu)
