# A user's project, with CMake. -Djitmem_USE_STATIC_LIBS=true takes the static library.
cmake_minimum_required(VERSION 3.13)
project(answer C)

find_package(jitmem 0.3 CONFIG REQUIRED)

add_executable(answer answer.c)
target_link_libraries(answer PRIVATE jitmem::jitmem)
