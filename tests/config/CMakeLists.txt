gmpd_test(test_config SOURCES test_config.c LIBS gmpd_config test_support)
