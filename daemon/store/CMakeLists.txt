gmpd_library(gmpd_store SOURCES job.c LIBS gmpd_base)
