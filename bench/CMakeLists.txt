# bench/run builds these against an installed tree. Compiling them here keeps them under the warnings and lint.
file(GLOB sources CONFIGURE_DEPENDS */*.c)
add_library(bench_programs OBJECT ${sources})
target_compile_options(bench_programs PRIVATE ${GMPD_STRICT_WARNINGS})
