// `backplane completion SHELL`.
#pragma once

#include <string_view>

namespace backplane::cli {

class Command;

/// The files beside this one.
extern const std::string_view bash_script;
extern const std::string_view fish_script;
extern const std::string_view zsh_script;

void add_completion(const Command& program);

}  // namespace backplane::cli
