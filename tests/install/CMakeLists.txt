add_subdirectory(${PROJECT_SOURCE_DIR}/bench bench)
