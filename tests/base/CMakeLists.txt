gmpd_test(test_text SOURCES test_text.c LIBS test_support)
gmpd_test(test_protocol SOURCES test_protocol.c LIBS test_support gmpd_protocol)
gmpd_test(test_units SOURCES test_units.c LIBS test_support)
gmpd_test(test_cron SOURCES test_cron.c LIBS test_support)
