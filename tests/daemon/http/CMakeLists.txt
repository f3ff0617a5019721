gmpd_test(test_http SOURCES test_http.c LIBS gmpd_http)
