// What exhaustive searches have found, kept between processes: one small file for each.
#pragma once

#include <backplane/plugin/tuning.hpp>
#include <filesystem>
#include <string>

#include "conv/problem.hpp"
#include "queue.hpp"

namespace backplane::cuda::conv {

/// Trouble with the folder or the file is never an error, since the search can be done again.
class CacheEntry {
 public:
  /// For this search on the queue's card, with these versions of the driver, cuDNN and the plugin.
  CacheEntry(const Queue& queue, const Problem& problem, const plugin::Tuning& tuning);

  [[nodiscard]] bool exists() const;
  /// The winner's name; empty if the entry is missing or damaged.
  [[nodiscard]] std::string read() const;
  /// Other processes see the old entry or the whole new one.
  void write(const std::string& name) const;

 private:
  [[nodiscard]] std::string text_for(const std::string& name) const;

  std::string key_;
  std::filesystem::path path_;  // empty if the host has no folder
};

}  // namespace backplane::cuda::conv
