#pragma once

#include <backplane/half.hpp>

using __nv_bfloat16 = backplane::BFloat16;

inline float __bfloat162float(__nv_bfloat16 value) { return static_cast<float>(static_cast<double>(value)); }
inline __nv_bfloat16 __double2bfloat16(double value) { return __nv_bfloat16(value); }
inline __nv_bfloat16 __float2bfloat16_rn(float value) { return __nv_bfloat16(value); }
