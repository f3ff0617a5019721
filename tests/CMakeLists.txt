pkg_check_modules(CMOCKA REQUIRED IMPORTED_TARGET cmocka)

if(GMPD_SCHED_ONLY)
    add_subdirectory(sched)
else()
    foreach(folder support base cgroup sched config systemd daemon ctl plugins install fuzz)
        add_subdirectory(${folder})
    endforeach()
endif()
