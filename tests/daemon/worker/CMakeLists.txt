set(TEST_PLUGIN_DIR ${PROJECT_BINARY_DIR}/tests/worker-plugins)

add_library(test_rig STATIC rig.c)
target_link_libraries(test_rig PUBLIC gmpd_executor test_support)
target_compile_definitions(test_rig PUBLIC TEST_PLUGIN_DIR="${TEST_PLUGIN_DIR}")

# The executor finds lib/gmpd beside its program's folder, so these tests are built one level below the top.
function(gmpd_executor_test name)
    gmpd_test(${name} SOURCES ${name}.c LIBS test_rig)
    set_target_properties(${name} PROPERTIES RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/tests)
endfunction()
