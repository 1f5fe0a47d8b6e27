// What may come next on a command line. The shells' scripts ask at each Tab, so they know no option
// themselves.
#pragma once

#include <string>
#include <string_view>
#include <vector>

namespace backplane::cli {

/// An option as it was declared. Its values are those that --help shows:
/// - a kind such as warm|cold lists them, and one that has FILE or DIR takes paths;
/// - so does a help that starts with a list of single words, as in "f32 (default), f16 or bf16";
/// - it takes backends if its name or kind says so, or its help starts with "Backends" or "A backend".
struct OptionSyntax {
  std::vector<std::string> names;
  std::string kind;
  std::string help;
  int most_words = 0;                       ///< 0 for a flag
  std::vector<std::string> optional_words;  ///< one of which may follow a flag
};

struct CommandSyntax {
  std::string name;
  std::string help;
  std::vector<OptionSyntax> options;
  std::vector<OptionSyntax> positionals;
  std::vector<CommandSyntax> commands;
};

/// The first argument of a script's call. The words up to the cursor follow it.
inline constexpr std::string_view completion_request = "__complete";

/// For the last of `words`, which may be empty, these lines:
/// 1. `files`, `folders` or `none`: the paths that the shell should offer too;
/// 2. the start of the word that stays as it is, such as `--type=f32,`;
/// 3. and on: each word that may follow that start, with a tab and its help if it has one.
std::string suggestions(const CommandSyntax& program, std::vector<std::string> words);

}  // namespace backplane::cli
