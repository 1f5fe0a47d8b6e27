#include "graph/placement.hpp"

#include <fmt/core.h>

#include <backplane/backends.hpp>
#include <backplane/text.hpp>

namespace backplane::detail {

bool Placement::place(const std::string& layer, bool folded, const Attempt& attempt) {
  const Support own = attempt(0);
  if (own) return true;
  if (folded) {
    if (std::ssize(program_.devices) == allowed_) program_.devices.push_back(open_reference());
    if (attempt(allowed_)) return true;
  }
  std::string reasons = own.reason;
  for (int device = 1; device < allowed_; ++device) {
    const Support other = attempt(device);
    if (other) {
      Fallback& report = emitter_.fallback(layer, device);
      if (report.reason.empty()) report.reason = own.reason;
      return true;
    }
    reasons += fmt::format("; {}: {}", program_.devices[device].info().id(), other.reason);
  }
  if (refused_.insert(layer).second)
    reasons_ += fmt::format("{}'{}' ({})", reasons_.empty() ? "" : ", ", layer, reasons);
  return false;
}

Support Placement::settle(int device, Call& call) const {
  if (emitter_.accepts(device, call)) return {};
  Call plain = plainest(call);
  Support support = emitter_.accepts(device, plain);
  if (support) call = std::move(plain);
  return support;
}

Support Placement::verdict() const {
  if (refused_.empty()) return {};
  return {false, fmt::format("cannot run {}: {}. Allow a fallback backend that can",
                             format_count(std::ssize(refused_), "layer"), reasons_)};
}

}  // namespace backplane::detail
