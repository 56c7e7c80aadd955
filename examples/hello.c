/* An ordinary program, to be run without linking: cc -c hello.c && jitmem run hello.o */
#include <stdio.h>

int main(void)
{
    puts("Hello from an object file.");
    return 0;
}
