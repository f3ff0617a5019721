foreach(role store worker runner jobs observe control http supervisor)
    add_subdirectory(${role})
endforeach()
