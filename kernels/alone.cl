// Makes the program that follows compile to one kernel alone. Asked for a program's binary, PoCL
// first compiles every kernel in it. As in C99, an inline function gives no code unless it is extern.

#pragma clang diagnostic ignored "-Weverything"
#define kernel __inline__ __kernel
#define THE_KERNEL(...) extern THE_KERNEL(__VA_ARGS__)
#line 1
