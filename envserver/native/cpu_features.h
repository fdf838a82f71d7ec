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
#define AVX2_COMPILED 1
#define AVX2_FUNCTION __attribute__((target("avx2")))
#else
#define AVX2_COMPILED 0
#endif

static inline bool environment_flag(const char *name) {
    const char *value = getenv(name);
    return value && strcmp(value, "1") == 0;
}

/* ENVSERVER_PORTABLE=1 in the environment forces the portable code. */
static inline bool avx2_usable(void) {
#if AVX2_COMPILED
    return !environment_flag("ENVSERVER_PORTABLE") && __builtin_cpu_supports("avx2");
#else
    return false;
#endif
}

#endif
