pkg_check_modules(SQLITE REQUIRED IMPORTED_TARGET GLOBAL sqlite3)

gmpd_library(gmpd_store
    SOURCES job.c store.c sqlite.c sqlite_jobs.c sqlite_log.c sqlite_query.c sqlite_schema.c sqlite_space.c
    LIBS gmpd_base PkgConfig::SQLITE)
