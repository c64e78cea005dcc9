/* Preloaded, it refuses the call of CALL that follows EARLIER others. STATUS is the position of the
 * argument that takes the error, or -1 if that is the result. Every argument is passed as a word. */
#define _GNU_SOURCE
#include <dlfcn.h>

#define TEXT(name) #name
#define NAME(call) TEXT(call)
#define WORDS(T) T a, T b, T c, T d, T e, T f, T g, T h, T i, T j, T k, T l, T m, T n

long CALL(WORDS(long)) {
    static int calls;
    long arguments[] = {0, WORDS()}, (*real)(WORDS(long)) = dlsym(RTLD_NEXT, NAME(CALL));
    if (calls++ != EARLIER) return real(WORDS());
    if (STATUS < 0) return -30;
    *(int *)arguments[STATUS + 1] = -30;
    return 0;
}
