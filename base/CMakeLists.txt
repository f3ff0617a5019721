file(GLOB sources CONFIGURE_DEPENDS *.c)
gmpd_library(gmpd_base SOURCES ${sources})
