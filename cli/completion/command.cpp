#include "command.hpp"

#include <fmt/core.h>

#include <backplane/error.hpp>
#include <backplane/text.hpp>
#include <memory>

#include "../destination.hpp"
#include "../options.hpp"

namespace backplane::cli {
namespace {

std::string_view script_for(const std::string& shell) {
  const std::string name = normalize_word(shell);
  if (name == "bash") return bash_script;
  if (name == "zsh") return zsh_script;
  if (name == "fish") return fish_script;
  throw InvalidInput(fmt::format("there is no completion for '{}'; use bash, zsh or fish", shell));
}

}  // namespace

void add_completion(const Command& program) {
  const auto shell = std::make_shared<std::string>();
  const Command command = program.subcommand("completion", "Print a shell's script for the Tab key", [shell] {
    Destination(ResultFiles()).deliver(std::string(script_for(*shell)), std::string());
    return ExitStatus::success;
  });
  command.value("shell", "bash|zsh|fish", "The shell", [shell](const std::string& text) { *shell = text; })
      .require();
}

}  // namespace backplane::cli
