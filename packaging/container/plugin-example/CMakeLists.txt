# The same plugin, built with CMake.
cmake_minimum_required(VERSION 3.20)
project(hello LANGUAGES C)

find_package(gmpd REQUIRED)
add_library(hello MODULE hello.c)
set_target_properties(hello PROPERTIES PREFIX "")
target_link_libraries(hello PRIVATE gmpd::plugin)
