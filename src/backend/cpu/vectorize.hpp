#pragma once

/// Compiles a function once for each vector width; the loader picks the widest that the CPU has.
/// Whatever it calls must be inlined into it to get the same width.
#if defined(__x86_64__)
#define TRAINER_VECTORIZED [[gnu::target_clones("avx512f", "avx2", "default")]]
#else
#define TRAINER_VECTORIZED
#endif
