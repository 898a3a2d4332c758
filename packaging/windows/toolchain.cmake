# Cross-compiles for 64-bit Windows 10 and later. The first use makes the compiler and the libraries.
cmake_path(SET windows_tools NORMALIZE ${CMAKE_CURRENT_LIST_DIR}/../../build/windows-tools)
execute_process(COMMAND ${CMAKE_CURRENT_LIST_DIR}/prepare.sh ${windows_tools} COMMAND_ERROR_IS_FATAL ANY)

set(CMAKE_SYSTEM_NAME Windows)
set(CMAKE_SYSTEM_PROCESSOR x86_64)
set(CMAKE_CXX_COMPILER ${windows_tools}/bin/c++)
set(CMAKE_AR ${windows_tools}/bin/ar CACHE FILEPATH "")
set(CMAKE_RANLIB ${windows_tools}/bin/ranlib CACHE FILEPATH "")
set(CMAKE_RC_COMPILER ${windows_tools}/bin/rc)
set(CMAKE_RC_COMPILE_OBJECT "<CMAKE_RC_COMPILER> /:output-format coff -- <SOURCE> <OBJECT>")

set(CMAKE_FIND_ROOT_PATH ${windows_tools})
set(CMAKE_PREFIX_PATH / /usr) # the second for the CMake packages of libraries that are only headers
set(CMAKE_FIND_ROOT_PATH_MODE_INCLUDE ONLY)
set(CMAKE_FIND_ROOT_PATH_MODE_LIBRARY ONLY)
set(CMAKE_LIBRARY_ARCHITECTURE ${CMAKE_HOST_SYSTEM_PROCESSOR}-linux-gnu)

# Debian's Boost does not find invoke_result in a newer libc++.
set(CMAKE_CXX_FLAGS_INIT "-DNOMINMAX -DWIN32_LEAN_AND_MEAN -DCURL_STATICLIB -DPCRE2_STATIC \
  -DUTF8PROC_STATIC -DBOOST_ASIO_HAS_STD_INVOKE_RESULT -Wno-nullability-completeness")
