# The limit reader needs only libc, because libgmpsched links it.
gmpd_library(gmpd_cgroup_limits SOURCES files.c limits.c locate.c)
