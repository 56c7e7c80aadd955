/*
 * A child of fork ends with _exit, which would lose what gcov has counted in it. coverage.sh links
 * this into each program, with ld's --wrap.
 */
void __gcov_dump(void);
_Noreturn void __real__exit(int status);
_Noreturn void __wrap__exit(int status);

void __wrap__exit(int status)
{
    __gcov_dump();
    __real__exit(status);
}
