// The instruction sets that kernels are compiled for. It must come before any header of Highway.
#pragma once

// The compiler's baseline, which on aarch64 is NEON, and the levels v2, v3 and v4 of x86-64.
#define HWY_DISABLED_TARGETS (~(HWY_AVX3 | HWY_AVX2 | HWY_SSE4 | HWY_NEON | HWY_EMU128 | HWY_SCALAR))
#define HWY_DISABLE_PCLMUL_AES  // they are part of no level
