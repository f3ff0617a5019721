gmpd_test(test_cgroup_limits SOURCES test_limits.c LIBS gmpd_cgroup test_support)
gmpd_test(test_cgroup_watch SOURCES test_watch.c LIBS gmpd_cgroup test_support)
gmpd_test(test_cgroup_delegate SOURCES test_delegate.c LIBS gmpd_cgroup test_support LABELS delegated)
