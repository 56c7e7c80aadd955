# A user's project, with CMake. -DSTATIC=true links statically.
cmake_minimum_required(VERSION 3.13)
project(answer C)

find_package(PkgConfig REQUIRED)
pkg_check_modules(JITMEM REQUIRED IMPORTED_TARGET jitmem)

add_executable(answer answer.c)
if(STATIC)
  # The imported target knows only the shared library.
  target_compile_options(answer PRIVATE ${JITMEM_STATIC_CFLAGS})
  target_link_libraries(answer PRIVATE -static ${JITMEM_STATIC_LDFLAGS})
else()
  target_link_libraries(answer PRIVATE PkgConfig::JITMEM)
endif()
