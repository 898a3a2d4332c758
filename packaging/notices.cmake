# Installs the licence notices of the libraries that are compiled in, from their Debian packages or Homebrew formulas.
set(folder ${CMAKE_INSTALL_DOCDIR}/licences)

# `package` is a glob, and `name` the formula's.
function(install_notice name package)
  file(GLOB notices /usr/share/doc/${package}/copyright)
  if(APPLE)
    file(GLOB notices /opt/homebrew/opt/${name}/LICEN[CS]E* /opt/homebrew/opt/${name}/COPYING*)
  endif()
  if(NOT notices)
    install(CODE "message(WARNING \"The licence notice of ${name} was not found. Add it before you pass this on.\")")
  endif()
  foreach(notice ${notices})
    file(REAL_PATH ${notice} notice)
    install(FILES ${notice} DESTINATION ${folder}/${name})
  endforeach()
endfunction()

install_notice(boost libboost[0-9]*-dev)
install_notice(cli11 libcli11-dev)
install_notice(eigen libeigen3-dev)
install_notice(fmt libfmt-dev)
install_notice(minizip libminizip-dev)
install_notice(nlohmann-json nlohmann-json3-dev)
install_notice(openssl libssl-dev)
install_notice(pcre2 libpcre2-dev)
install_notice(protozero libprotozero-dev)
install_notice(spdlog libspdlog-dev)
install_notice(utf8proc libutf8proc-dev)
if(NOT APPLE) # where the system has these
  install_notice(libbsd libbsd-dev)
  install_notice(libedit libedit-dev)
  install_notice(libmd libmd-dev)
  install_notice(ncurses libncurses-dev)
  install_notice(zlib zlib1g-dev)
endif()

# Debian's notices refer to these in place of repeating them.
install(FILES /usr/share/common-licenses/Apache-2.0 /usr/share/common-licenses/MPL-2.0 DESTINATION ${folder} OPTIONAL)
