gmpd_test(test_text SOURCES test_text.c LIBS test_support)
gmpd_test(test_protocol SOURCES test_protocol.c LIBS test_support gmpd_protocol)
