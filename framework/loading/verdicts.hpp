// Verdicts on plugins, remembered so that "auto" loads only the one that it takes.
#pragma once

#include <string>
#include <vector>

#include "loading/discovery.hpp"
#include "loading/probe/probe.hpp"

namespace backplane::detail {

enum class Recall {
  all,
  only_hangs  ///< since finding those again takes long
};

/// A verdict for each plugin, whose devices are ranked for `operation`. It is `not_probed` for a plugin
/// that this process has loaded already, and for all if there is no probe program.
std::vector<Verdict> verdicts_on(const std::vector<PluginFile>& plugins, const std::string& operation = "",
                                 Recall recall = Recall::all);

/// Loads the plugin into this process to ask it.
Verdict ask_directly(const PluginFile& plugin, const std::string& operation);

void forget_verdict(const std::filesystem::path& file);

/// By backend, how each visible plugin that crashes, hangs or exits by itself does so.
std::map<std::string, std::string> fatal_backends();

}  // namespace backplane::detail
