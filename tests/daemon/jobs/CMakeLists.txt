# Objects, so that the fake executor and the store's backend resolve whatever the order of linking.
add_library(test_jobs_rig OBJECT rig.c fake_executor.c faulty_store.c)
target_link_libraries(test_jobs_rig PUBLIC gmpd_jobs_policy test_support)

foreach(name life_cycle dispatch output schedules model store_faults)
    gmpd_store_test(test_${name} LIBS test_jobs_rig)
endforeach()
foreach(name full_disk backlog)
    gmpd_test(test_${name} SOURCES test_${name}.c LIBS test_jobs_rig test_backend_sqlite)
endforeach()
