// The child reports as it goes, a line for each fact, so that a crash loses nothing that came before it.
#include <algorithm>
#include <charconv>

#include "loading/probe/probe.hpp"

namespace backplane::detail {
namespace {

// ASCII's separators of records and of fields, which set the lines apart from what a plugin prints.
constexpr char opening = '\x1E';
constexpr char separator = '\x1F';
constexpr std::size_t most_fields = 7;
constexpr std::size_t longest_words = 300;

using Fields = std::vector<std::string>;

Fields split(std::string_view line) {
  Fields fields(1);
  for (const char letter : line) {
    if (letter == separator) {
      fields.emplace_back();
    } else {
      fields.back() += letter;
    }
  }
  fields.resize(most_fields);
  return fields;
}

template <class Number>
Number number(const std::string& text) {
  Number value = 0;
  std::from_chars(text.data(), text.data() + text.size(), value);
  return value;
}

void hear_of_devices(std::vector<RankedDevice>& devices, const Fields& fields) {
  const std::string& kind = fields[0];
  if (kind == "device") {
    devices.push_back({.info = {.backend = fields[1],
                                .index = static_cast<int>(devices.size()),
                                .name = fields[2],
                                .kind = static_cast<DeviceKind>(number<int>(fields[3])),
                                .memory_bytes = number<std::int64_t>(fields[4]),
                                .shares_host_memory = fields[5] == "1",
                                .alignment = number<std::int64_t>(fields[6])}});
    return;
  }
  const auto index = number<std::size_t>(fields[1]);
  if (index >= devices.size()) return;
  if (kind == "property") devices[index].info.properties[fields[2]] = fields[3];
  if (kind == "priority") devices[index].priorities[fields[2]] = number<int>(fields[3]);
  if (kind == "failure") devices[index].failure = fields[2];
}

void hear_output(Verdict& verdict, std::string_view text) {
  constexpr std::string_view warning = "backplane: warning: ";
  if (text.starts_with(warning)) {
    const std::string message(text.substr(warning.size()));
    if (std::ranges::count(verdict.warnings, message) == 0) verdict.warnings.push_back(message);
  } else if (!text.empty()) {
    verdict.last_words = text.substr(0, longest_words);
  }
}

}  // namespace

std::string probe_line(const Fields& fields) {
  std::string line(1, opening);
  for (std::string field : fields) {
    std::ranges::replace_if(field, [](unsigned char byte) { return byte < ' '; }, ' ');
    line += field + separator;
  }
  line.back() = '\n';
  return line;
}

std::string Verdict::hear(std::string_view line) {
  if (line.ends_with('\n')) line.remove_suffix(1);
  // The plugin may have left a line unfinished.
  const std::size_t begin = line.rfind(opening);
  hear_output(*this, line.substr(0, begin));
  if (begin == std::string_view::npos) return "";

  const Fields fields = split(line.substr(begin + 1));
  const std::string& kind = fields[0];
  if (kind == "file" && !files_read.insert(fields[1]).second) return kind;
  if (kind == "variable" && !variables_read.insert(fields[1]).second) return kind;
  transcript.append(line.substr(begin)) += '\n';

  if (kind == "stage") stage = fields[1];
  if (kind == "openmp") openmp_runtimes.emplace_back(fields[1]);
  if (kind == "symptom") {
    const auto severity = static_cast<Severity>(std::clamp(number<int>(fields[1]), 0, 2));
    symptoms.push_back({severity, fields[2], fields[3], fields[4], fields[5]});
  }
  if (kind == "outcome") {
    outcome = static_cast<Outcome>(number<int>(fields[1]));
    reason = fields[2];
    if (is_fatal()) devices.clear();
  }
  hear_of_devices(devices, fields);
  return kind;
}

}  // namespace backplane::detail
