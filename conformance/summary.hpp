// What the results of a check add up to.
#pragma once

#include <map>
#include <set>

#include "conformance/check.hpp"

namespace backplane::conformance {

/// Of some cases.
struct Tally {
  void add(const Outcome& outcome);
  [[nodiscard]] int count(Verdict verdict) const { return counts.at(static_cast<std::size_t>(verdict)); }
  /// "FAILED", "yes", "some" or "no"; empty if there was nothing to try.
  [[nodiscard]] std::string word() const;

  std::array<int, verdict_names.size()> counts{};
  std::map<std::string, int> reasons;  ///< for declining or skipping, with how often each was given
};

struct OperationSupport {
  std::string name;
  std::map<Type, Tally> types;           ///< in the usual layouts, and wherever it failed
  std::map<std::string, Tally> layouts;  ///< in the types that it takes at all
  Tally all;
  std::set<std::string> stated;  ///< as "NAME=VALUE"
};

using NamedTallies = std::vector<std::pair<std::string, Tally>>;

struct WorkloadSupport {
  std::string name;
  NamedTallies features;
};

/// Each list is in the order of the cases.
struct Summary {
  explicit Summary(const Check& check);

  std::vector<OperationSupport> operations;
  NamedTallies contract;  ///< by group, and for the optional tables by table
  std::vector<WorkloadSupport> workloads;
  Tally all;
};

std::string to_json(std::span<const Check> checks);

}  // namespace backplane::conformance
