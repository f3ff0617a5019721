include(CMakePackageConfigHelpers)

set(package_dir ${CMAKE_INSTALL_LIBDIR}/cmake/gmpd)
write_basic_package_version_file(gmpd-config-version.cmake COMPATIBILITY SameMinorVersion)
install(FILES gmpd-config.cmake ${CMAKE_CURRENT_BINARY_DIR}/gmpd-config-version.cmake DESTINATION ${package_dir})

install(FILES gmpd.8 DESTINATION ${CMAKE_INSTALL_MANDIR}/man8)
install(FILES gmpd.bash DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions RENAME gmpd)
install(DIRECTORY monitoring DESTINATION ${CMAKE_INSTALL_DATADIR}/gmpd)
