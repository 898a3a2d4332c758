# Most of the time that a file takes to compile goes to the headers and templates that it shares with its neighbours.
# So the files of each folder are compiled as one unit, and the names that they keep private must differ.
option(INFER_UNITY "Compile each folder as one unit; OFF rebuilds less after an edit" ON)

# Leaves out the folders posix or windows, whichever is for the other system.
function(find_sources out pattern)
  file(GLOB_RECURSE found CONFIGURE_DEPENDS RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} ${pattern})
  if(WIN32)
    list(FILTER found EXCLUDE REGEX /posix/)
  else()
    list(FILTER found EXCLUDE REGEX /windows/)
  endif()
  set(${out} ${found} PARENT_SCOPE)
endfunction()

function(compile_by_folder target)
  set_target_properties(${target} PROPERTIES UNITY_BUILD ${INFER_UNITY} UNITY_BUILD_MODE GROUP)
  get_target_property(sources ${target} SOURCES)
  foreach(source ${sources})
    cmake_path(ABSOLUTE_PATH source)
    cmake_path(GET source PARENT_PATH folder)
    cmake_path(GET folder FILENAME name)
    set_source_files_properties(${source} PROPERTIES UNITY_GROUP ${name})
  endforeach()
endfunction()

# A unit includes its files by their full paths. This keeps those out of the objects, so that checkouts can share a cache.
add_compile_options(-fmacro-prefix-map=${PROJECT_SOURCE_DIR}/=)
