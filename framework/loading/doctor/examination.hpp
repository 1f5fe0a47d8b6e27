// The parts of diagnose().
#pragma once

#include <backplane/doctor.hpp>
#include <vector>

#include "loading/discovery.hpp"
#include "loading/probe/probe.hpp"

namespace backplane::detail {

/// Fills in the folders and what is wrong with them. Returns the file that wins for each name, hidden or not.
std::vector<PluginFile> examine_search(Diagnosis& diagnosis);

/// From the loader's words, or from those of Plugin::load().
Symptom explain_refusal(const PluginFile& plugin, const std::string& reason);

}  // namespace backplane::detail
