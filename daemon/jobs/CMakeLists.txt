# The executor is left for the program to link, so that tests can put a scripted one in its place.
gmpd_library(gmpd_jobs_policy
    SOURCES admission.c call.c capture.c changes.c claim.c contest.c dispatch.c failures.c jobs.c lease.c ledger.c
        machine.c policy.c pump.c queries.c reader.c rest.c rota.c round.c run.c schedules.c settle.c shutdown.c
        submit.c upkeep.c view.c wait.c why.c
    LIBS gmpd_store gmpd_systemd ev m Threads::Threads)

add_library(gmpd_jobs INTERFACE)
target_link_libraries(gmpd_jobs INTERFACE gmpd_jobs_policy gmpd_executor)
