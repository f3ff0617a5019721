gmpd_library(gmpd_ctl
    SOURCES change.c cli.c commands.c connection.c each.c help.c items.c list.c options.c output.c print.c
            progress.c run.c show.c status.c submit.c table.c values.c wait.c
    LIBS gmpd_protocol)

add_executable(gmpctl main.c)
target_link_libraries(gmpctl PRIVATE gmpd_ctl)
gmpd_install(gmpctl ${CMAKE_INSTALL_BINDIR})
# It needs none of the project's libraries, and searching for the others there would slow every start.
set_target_properties(gmpctl PROPERTIES INSTALL_RPATH "")

add_custom_command(OUTPUT gmpctl.1 gmpctl.bash
    COMMAND gmpctl generate man > gmpctl.1
    COMMAND gmpctl generate bash > gmpctl.bash
    DEPENDS gmpctl)
add_custom_target(gmpctl_manual ALL DEPENDS gmpctl.1 gmpctl.bash)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gmpctl.1 DESTINATION ${CMAKE_INSTALL_MANDIR}/man1)
install(FILES ${CMAKE_CURRENT_BINARY_DIR}/gmpctl.bash RENAME gmpctl
        DESTINATION ${CMAKE_INSTALL_DATADIR}/bash-completion/completions)
