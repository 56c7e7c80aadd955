// What a linker merges, or supplies by itself. Any number of copies can be linked together.
extern "C" {
extern const int __start_numbers[], __stop_numbers[];
__attribute__((weak)) extern int absent;
__attribute__((weak)) int replaceable = 1;
}

__attribute__((used, section("numbers"))) static const int number = 7;

__attribute__((noinline)) inline int next_ticket()
{
    static int given;
    return ++given;
}

extern "C" __attribute__((weak)) int sum_up()
{
    int sum = next_ticket() + (&absent ? absent : 0);
    for (const int *each = __start_numbers; each < __stop_numbers; each++)
        sum += *each;
    return sum;
}

__asm__(".symver replaceable, versioned@@FIRST\n"
        ".comm shared, 8, 8\n"
        ".pushsection .ctors.101, \"aw\"\n.quad 0\n.popsection");
