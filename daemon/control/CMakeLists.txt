gmpd_library(gmpd_control SOURCES client.c control.c listener.c request.c LIBS gmpd_protocol ev)
