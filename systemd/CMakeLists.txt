pkg_check_modules(SYSTEMD REQUIRED IMPORTED_TARGET GLOBAL libsystemd)
gmpd_library(gmpd_systemd SOURCES activation.c log.c sandbox.c service.c
    LIBS gmpd_base PkgConfig::SYSTEMD ev Threads::Threads)
