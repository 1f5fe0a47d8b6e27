#pragma once

#include <backplane/half.hpp>

using __half = backplane::Half;

inline float __half2float(__half value) { return static_cast<float>(static_cast<double>(value)); }
inline __half __double2half(double value) { return __half(value); }
inline __half __float2half_rn(float value) { return __half(value); }
