#include "suggestions.hpp"

#include <algorithm>
#include <backplane/backends.hpp>
#include <cstdint>
#include <sstream>

namespace backplane::cli {
namespace {

using Words = std::vector<std::string>;

bool contains(std::string_view text, std::string_view part) {
  return text.find(part) != std::string_view::npos;
}

Words split(const std::string& text, char separator) {
  Words pieces;
  std::istringstream stream(text);
  for (std::string piece; std::getline(stream, piece, separator);) pieces.push_back(piece);
  return pieces;
}

void replace_all(std::string& text, std::string_view from, std::string_view to) {
  for (std::size_t at = text.find(from); at != std::string::npos; at = text.find(from, at + to.size()))
    text.replace(at, from.size(), to);
}

// The single words that a help starts with, after a label such as "Counters: " if it has one.
Words listed_in(std::string help) {
  replace_all(help, " (default)", "");
  if (const std::size_t label = help.find(": "); label < help.find('(')) help.erase(0, label + 2);
  help = help.substr(0, help.find(';'));
  replace_all(help, ", or ", ",");
  replace_all(help, " or ", ",");
  replace_all(help, ", ", ",");
  Words items = split(help, ',');
  const auto prose = std::ranges::find_if(items, [](const std::string& item) {
    return item.find_first_not_of("abcdefghijklmnopqrstuvwxyz0123456789") != std::string::npos;
  });
  items.erase(prose, items.end());
  return items;
}

Words values_of(const OptionSyntax& option) {
  if (option.most_words == 0) return option.optional_words;
  if (contains(option.names.front(), "backend") || contains(option.kind, "BACKEND") ||
      option.help.starts_with("Backends") || option.help.starts_with("A backend")) {
    Words names = backend_names();
    if (contains(option.help, "auto")) names.emplace_back("auto");
    return names;
  }
  if (contains(option.kind, "|")) return split(option.kind, '|');
  return option.kind == "A,B" || option.kind == "WORD" ? listed_in(option.help) : Words();
}

const char* paths_of(const OptionSyntax& option) {
  if (contains(option.kind, "FILE") || option.help.starts_with("Files")) return "files";
  return contains(option.kind, "DIR") ? "folders" : "none";
}

const OptionSyntax* find_option(const CommandSyntax& command, const std::string& name) {
  const auto found = std::ranges::find_if(command.options, [&](const OptionSyntax& option) {
    return std::ranges::count(option.names, name) > 0;
  });
  return found == command.options.end() ? nullptr : &*found;
}

// Where the finished words have led.
struct Place {
  const CommandSyntax* command;
  const OptionSyntax* option = nullptr;  // that the last word named
  std::int64_t positional_words = 0;

  [[nodiscard]] const OptionSyntax* next_positional() const {
    std::int64_t room = 0;
    for (const OptionSyntax& positional : command->positionals) {
      room += positional.most_words;
      if (positional_words < room) return &positional;
    }
    return nullptr;
  }

  void pass(const std::string& word) {
    const auto inner = std::ranges::find(command->commands, word, &CommandSyntax::name);
    if (option != nullptr &&
        (option->most_words > 0 || std::ranges::count(option->optional_words, word) > 0)) {
      option = nullptr;
    } else if (word.starts_with('-')) {
      option = find_option(*command, word);
    } else if (inner != command->commands.end()) {
      *this = {&*inner};
    } else {
      option = nullptr;
      ++positional_words;
    }
  }
};

// Collects what fits the word that is being typed.
class Answer {
 public:
  explicit Answer(std::string typed) : rest_(std::move(typed)) {}

  void keep_through(std::size_t position) {
    if (position == std::string::npos) return;
    lead_ += rest_.substr(0, position + 1);
    rest_.erase(0, position + 1);
  }

  void offer(const std::string& word, const std::string& help = "") {
    if (word.starts_with(rest_)) lines_ += word + (help.empty() ? "" : "\t") + help + "\n";
  }

  void offer_values(const OptionSyntax& option) {
    if (option.kind == "A,B") keep_through(rest_.rfind(','));
    if (option.kind.starts_with("[NAME=]")) keep_through(rest_.find('='));
    if (option.kind.ends_with(":BACKEND")) {
      if (!contains(rest_, ":")) return;
      keep_through(rest_.find(':'));
    }
    paths_ = paths_of(option);
    const Words given = split(lead_.substr(lead_.find('=') + 1), ',');
    for (const std::string& value : values_of(option)) {
      if (std::ranges::count(given, value) == 0) offer(value);
    }
  }

  void offer_options(const CommandSyntax& command) {
    for (const OptionSyntax& option : command.options) {
      for (const std::string& name : option.names) offer(name, option.help);
    }
  }

  [[nodiscard]] std::string text() const { return paths_ + "\n" + lead_ + "\n" + lines_; }

 private:
  std::string paths_ = "none";
  std::string lead_;
  std::string rest_;
  std::string lines_;
};

}  // namespace

std::string suggestions(const CommandSyntax& program, Words words) {
  if (words.empty()) words.emplace_back();
  const std::string typed = words.back();
  words.pop_back();
  Place place{&program};
  for (const std::string& word : words) place.pass(word);

  Answer answer(typed);
  const std::size_t equals = typed.find('=');
  if (place.option != nullptr && place.option->most_words > 0) {
    answer.offer_values(*place.option);
  } else if (typed.starts_with('-') && equals != std::string::npos) {
    answer.keep_through(equals);
    if (const OptionSyntax* option = find_option(*place.command, typed.substr(0, equals)))
      answer.offer_values(*option);
  } else if (typed.starts_with('-') || (place.command->commands.empty() && !place.next_positional())) {
    if (place.option) answer.offer_values(*place.option);
    answer.offer_options(*place.command);
  } else {
    if (place.option) answer.offer_values(*place.option);
    if (const OptionSyntax* positional = place.next_positional()) answer.offer_values(*positional);
    for (const CommandSyntax& inner : place.command->commands) answer.offer(inner.name, inner.help);
  }
  return answer.text();
}

}  // namespace backplane::cli
