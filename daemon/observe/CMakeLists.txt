gmpd_library(gmpd_observe SOURCES accounts.c exposition.c inquiry.c metrics.c observe.c reporter.c
    LIBS gmpd_control gmpd_executor gmpd_jobs gmpd_systemd)
target_compile_definitions(gmpd_observe PRIVATE GMPD_PRIVATE_DIR="${GMPD_PRIVATE_DIR}")
add_dependencies(gmpd_observe gmpd-report)

add_executable(gmpd-report report/dump.c report/main.c report/places.c report/pprof.c report/profile.c
    report/trace.c)
target_link_libraries(gmpd-report PRIVATE gmpd_protocol gmpd_symbols gmpsched)
gmpd_install(gmpd-report ${GMPD_PRIVATE_DIR})
