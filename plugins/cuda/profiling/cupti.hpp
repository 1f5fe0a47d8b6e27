// CUPTI, opened on first use. Its functions are looked up as they are called, so that an older library
// still does what it can.
#pragma once

#include <cuda.h>
#include <cupti_result.h>

#include <string>

#include "profiling/profilers.hpp"

/// One of CUPTI's functions, as a Function.
#define CUPTI(name) (backplane::cuda::profiling::Function<decltype(name)>(#name))
/// One of its structs of parameters, from the designated fields.
#define CUPTI_PARAMETERS(Type, ...) (Type{.structSize = Type##_STRUCT_SIZE __VA_OPT__(, ) __VA_ARGS__})

namespace backplane::cuda::profiling {

/// Throws BP_UNAVAILABLE if CUPTI or the function is missing.
void* find_function(const char* name);
/// Throws unless the call succeeded: BP_UNAVAILABLE with the remedy, where one is known.
void check(CUptiResult result, const char* function);

template <class Signature>
class Function {
 public:
  explicit Function(const char* name)
      : name_(name), function_(reinterpret_cast<Signature*>(find_function(name))) {}

  // NOLINTBEGIN(modernize-use-nodiscard): clean-up needs no result, and many calls have no answer
  template <class... Arguments>
  CUptiResult attempt(Arguments... arguments) const {
    return function_(arguments...);
  }
  template <class... Arguments>
  void operator()(Arguments... arguments) const {
    check(function_(arguments...), name_);
  }
  /// For a function that takes one struct, and answers in it.
  template <class Parameters>
  Parameters with(Parameters parameters) const {
    (*this)(&parameters);
    return parameters;
  }
  // NOLINTEND(modernize-use-nodiscard)

 private:
  const char* name_;
  Signature* function_;
};

/// Makes the target's context current, and returns it.
CUcontext context_of(const Target& target);

/// A kernel's symbol as its source names it, without the return type and the parameters.
std::string kernel_name(const char* symbol);

}  // namespace backplane::cuda::profiling
