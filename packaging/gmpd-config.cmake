# find_package(gmpd) defines two targets, with the flags of the pkg-config modules installed beside this file:
#   gmpd::sched    for a program that uses <gmpd/sched.h>
#   gmpd::plugin   for a MODULE library that uses <gmpd/plugin.h>
include(CMakeFindDependencyMacro)
find_dependency(PkgConfig)

function(_gmpd_import name module)
    if(TARGET gmpd::${name})
        return()
    endif()
    set(search_path "$ENV{PKG_CONFIG_PATH}")
    set(ENV{PKG_CONFIG_PATH} "${CMAKE_CURRENT_FUNCTION_LIST_DIR}/../../pkgconfig")
    pkg_check_modules(_gmpd_${name} REQUIRED QUIET IMPORTED_TARGET ${module})
    set(ENV{PKG_CONFIG_PATH} "${search_path}")

    add_library(gmpd::${name} INTERFACE IMPORTED)
    target_link_libraries(gmpd::${name} INTERFACE PkgConfig::_gmpd_${name})
endfunction()

_gmpd_import(sched gmpsched)
_gmpd_import(plugin gmpd-plugin)
