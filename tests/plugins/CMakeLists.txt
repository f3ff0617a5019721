gmpd_test(plugins_listing SOURCES test_listing.c LIBS gmpd_tree test_support)

foreach(name sha256 zstd examples)
    gmpd_test(plugins_${name} SOURCES test_${name}.c shell.c LIBS test_daemon TIMEOUT 600)
endforeach()
