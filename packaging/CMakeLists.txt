# What `cmake --install` and CPack deliver.
if(WIN32) # a folder to unpack anywhere, with the program at its top
  set(CMAKE_INSTALL_BINDIR .)
  set(CMAKE_INSTALL_DOCDIR .)
endif()
include(GNUInstallDirs)
set(CMAKE_INSTALL_DEFAULT_COMPONENT_NAME program)

install(TARGETS infer)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/docs ${PROJECT_SOURCE_DIR}/examples TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/README.md ${PROJECT_SOURCE_DIR}/CHANGELOG.md TYPE DOC)
install(FILES ${PROJECT_SOURCE_DIR}/models/catalogue.json DESTINATION ${CMAKE_INSTALL_DOCDIR}/models)
install(DIRECTORY ${PROJECT_SOURCE_DIR}/models/calibration DESTINATION ${CMAKE_INSTALL_DOCDIR}/models)
install(FILES ${PROJECT_SOURCE_DIR}/LICENSE TYPE DOC RENAME $<IF:$<PLATFORM_ID:Windows>,LICENSE,copyright>)
include(notices.cmake)

# The man page and the completions are written from the commands' own flags.
if(NOT CMAKE_CROSSCOMPILING)
  add_executable(describe describe.cpp completions.cpp flags_page.cpp man_page.cpp)
  target_link_libraries(describe PRIVATE infer_commands)
  compile_by_folder(describe)
  set(out ${CMAKE_CURRENT_BINARY_DIR})
  add_custom_command(OUTPUT infer.1 flags.md infer.bash _infer infer.fish COMMAND describe DEPENDS describe)
  add_custom_target(descriptions ALL DEPENDS infer.1)
  install(FILES ${out}/infer.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
  install(FILES ${out}/infer.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME infer)
  install(FILES ${out}/infer.fish DESTINATION ${CMAKE_INSTALL_DATADIR}/fish/vendor_completions.d)
  # Debian's zsh looks for a package's completions in a folder of its own.
  install(CODE "
    set(folder site-functions)
    if(CMAKE_INSTALL_PREFIX MATCHES \"/usr$\" AND EXISTS /etc/debian_version)
      set(folder vendor-completions)
    endif()
    file(INSTALL \"${out}/_infer\" DESTINATION \"\${CMAKE_INSTALL_PREFIX}/${CMAKE_INSTALL_DATADIR}/zsh/\${folder}\")")
endif()

if(NOT WIN32) # where no other compiler could link its archives
  include(library.cmake)
endif()

if(WIN32)
  set(CPACK_GENERATOR ZIP)
elseif(EXISTS /etc/debian_version)
  set(CPACK_GENERATOR TGZ DEB)
else()
  set(CPACK_GENERATOR TGZ)
endif()
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "Runs language models on this machine")
set(CPACK_PACKAGE_DESCRIPTION "Answers prompts, chats, serves OpenAI's API and quantizes, from any local model format.")
set(CPACK_PACKAGE_CONTACT "The infer authors")
string(TOLOWER infer-${PROJECT_VERSION}-${CMAKE_SYSTEM_NAME}-${CMAKE_SYSTEM_PROCESSOR} CPACK_PACKAGE_FILE_NAME)
if(NOT WIN32) # whose compiler writes no symbols
  set(CPACK_STRIP_FILES ON)
endif()
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION science)
if(oldest_glibc) # dpkg-shlibdeps would go by this system's
  set(CPACK_DEBIAN_PACKAGE_DEPENDS "libc6 (>= ${oldest_glibc})")
else()
  set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
endif()
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS "libcurl4, ca-certificates")
set(CPACK_DEBIAN_PACKAGE_SUGGESTS libvulkan1)
include(CPack)
