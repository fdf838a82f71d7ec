/* Which vector instructions this process may use.
 *
 * Code for AVX2 goes inside `#if AVX2_COMPILED`, marks its functions AVX2_FUNCTION, and is called
 * only where `avx2_usable()`. Ask when an object is made, and keep the answer in it. */
#ifndef ENVSERVER_CPU_FEATURES_H
#define ENVSERVER_CPU_FEATURES_H

#include <stdbool.h>
#include <stdlib.h>
#include <string.h>

#if defined(__x86_64__) && defined(__GNUC__)
#include <cpuid.h>
#define AVX2_COMPILED 1
#define AVX2_FUNCTION __attribute__((target("avx2")))
#else
#define AVX2_COMPILED 0
#endif

static inline bool environment_flag(const char *name) {
    const char *value = getenv(name);
    return value && strcmp(value, "1") == 0;
}

/* ENVSERVER_PORTABLE=1 in the environment selects the code that any processor would get. */
static inline bool portable_forced(void) {
    return environment_flag("ENVSERVER_PORTABLE");
}

/* It asks the processor, since __builtin_cpu_supports finds nothing in the wheels that Zig builds.
 */
static inline bool avx2_usable(void) {
#if AVX2_COMPILED
    enum { FEATURES = 1, MORE_FEATURES = 7, VECTOR_REGISTERS = 6 };
    unsigned a, b, c, d;
    if (portable_forced() || !__get_cpuid(FEATURES, &a, &b, &c, &d) || !(c & bit_OSXSAVE))
        return false;
    __asm__("xgetbv" : "=a"(a), "=d"(d) : "c"(0)); /* the registers that the system saves */
    return (a & VECTOR_REGISTERS) == VECTOR_REGISTERS &&
           __get_cpuid_count(MORE_FEATURES, 0, &a, &b, &c, &d) && b & bit_AVX2;
#else
    return false;
#endif
}

#endif
