# What the supervisor, workers and runners all use.
gmpd_library(gmpd_link SOURCES birth.c link.c messages.c processes.c LIBS gmpd_base)

gmpd_library(gmpd_executor
    SOURCES agenda.c blame.c budget.c child.c execution.c executor.c fence.c inspect.c lock.c
        plugin_set.c runners.c standalone.c workers.c
    LIBS gmpd_link gmpd_cgroup gmpd_systemd ev m)
target_compile_definitions(gmpd_executor PRIVATE GMPD_PRIVATE_DIR="${GMPD_PRIVATE_DIR}")
add_dependencies(gmpd_executor gmpd-runner gmpd-symbolize gmpd-worker)
add_subdirectory(process)

pkg_check_modules(LIBDW REQUIRED IMPORTED_TARGET GLOBAL libdw)
gmpd_library(gmpd_symbols SOURCES symbols.c LIBS PkgConfig::LIBDW)
add_executable(gmpd-symbolize symbolize.c)
target_link_libraries(gmpd-symbolize PRIVATE gmpd_symbols gmpd_base)
gmpd_install(gmpd-symbolize ${GMPD_PRIVATE_DIR})

configure_file(gmpd-plugin.pc.in ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/pkgconfig/gmpd-plugin.pc @ONLY)
install(FILES ${PROJECT_BINARY_DIR}/${CMAKE_INSTALL_LIBDIR}/pkgconfig/gmpd-plugin.pc
    DESTINATION ${CMAKE_INSTALL_LIBDIR}/pkgconfig)
