pkg_check_modules(MICROHTTPD REQUIRED IMPORTED_TARGET GLOBAL libmicrohttpd)
gmpd_library(gmpd_http SOURCES http.c LIBS gmpd_base PkgConfig::MICROHTTPD ev)
