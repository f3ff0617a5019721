gmpd_test(install_prefix SOURCES test_prefix.c LIBS test_support TIMEOUT 600)
target_compile_definitions(install_prefix PRIVATE
    CMAKE_PROGRAM="${CMAKE_COMMAND}" LIBDIR="${CMAKE_INSTALL_LIBDIR}" SANITIZE="${GMPD_SANITIZE}")

add_subdirectory(${PROJECT_SOURCE_DIR}/bench bench)
