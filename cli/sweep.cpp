#include "sweep.hpp"

#include <fmt/format.h>

#include <backplane/error.hpp>
#include <map>
#include <set>
#include <sstream>

#include "cells.hpp"
#include "numbers.hpp"
#include "table.hpp"

namespace backplane::cli {
namespace {

std::set<std::int64_t> parse_values(const std::string& text, std::int64_t most) {
  std::set<std::int64_t> values;
  std::istringstream list(text);
  for (std::string item; std::getline(list, item, ',');) {
    const std::size_t dots = item.find("..");
    const std::int64_t first = parse_count("--sweep", item.substr(0, dots), 1, most);
    const std::int64_t last =
        dots == std::string::npos ? first : parse_count("--sweep", item.substr(dots + 2), first, most);
    for (std::int64_t value = first; value < last; value *= 2) values.insert(value);
    values.insert(last);
  }
  return values;
}

// The row whose iterations the data shows to be faster than all the others', if there is one.
std::string winner(std::span<const Result> rows) {
  for (const Result& row : rows) {
    const auto beaten = [&](const Result& other) {
      return &other == &row || !is_timed(other) || difference(row, other, true) == Difference::faster;
    };
    if (is_timed(row) && std::ranges::all_of(rows, beaten)) return row_label(row, rows);
  }
  return "";
}

std::string changes(const std::string& parameter, const std::map<double, std::string>& winners) {
  if (winners.empty()) return fmt::format("No backend is shown to iterate fastest at any {}.\n", parameter);
  std::string text;
  for (auto at = std::next(winners.begin()); at != winners.end(); ++at) {
    const auto& [value, label] = *std::prev(at);
    if (at->second == label) continue;
    text += fmt::format("The winner changes from {} to {} between {} {} and {}.\n", label, at->second,
                        parameter, value, at->first);
  }
  return text.empty() ? fmt::format("Wherever there is a winner, it is {}.\n", winners.begin()->second)
                      : text;
}

std::string sweep_table(std::span<const Result> rows, const Sweep& sweep) {
  std::map<double, std::vector<Result>> points;
  std::vector<std::string> labels;
  for (const Result& row : rows) {
    if (row.sweep && row.sweep->subject == sweep.subject) points[row.sweep->value].push_back(row);
  }
  for (const auto& [value, point] : points) {
    const RowLabels label_of(point);
    for (const Result& row : point) {
      const std::string label = label_of(row);
      if (is_timed(row) && std::ranges::count(labels, label) == 0) labels.push_back(label);
    }
  }

  const Scale each(rows);
  std::vector<Table::Column> columns{{sweep.parameter}};
  for (const std::string& label : labels) columns.push_back({each.heading(label)});
  columns.push_back({"fastest iteration", Table::Align::left});
  Table table(columns);
  std::map<double, std::string> winners;
  for (const auto& [value, point] : points) {
    std::vector<std::string> cells(columns.size(), not_measured);
    cells.front() = fmt::format("{}", value);
    const RowLabels label_of(point);
    for (const Result& row : point) {
      if (!is_timed(row) || !row.measurement) continue;
      cells[std::ranges::find(labels, label_of(row)) - labels.begin() + 1] =
          each(row.measurement->iteration.median);
      cells.back() = "too close to tell";
    }
    if (const std::string label = winner(point); !label.empty()) cells.back() = winners[value] = label;
    table.add(std::move(cells));
  }
  return fmt::format("{}, by {}\n\n{}\n{}", sweep.subject, sweep.parameter, table.text(),
                     changes(sweep.parameter, winners));
}

}  // namespace

void add_sweep(CompareOptions& options, const std::string& workload, const std::string& text) {
  const std::size_t equals = text.find('=');
  const std::string name = normalize_word(text.substr(0, equals));
  const bool conv = workload == "conv";
  std::vector<std::string_view> names{"size", "batch", "threads"};
  if (!conv) std::erase(names, workload == "heat" ? "batch" : "size");
  if (std::ranges::count(names, name) == 0) {
    throw InvalidInput(fmt::format("--sweep: {} cannot vary '{}'; use {}, as in {}=32,64,128", workload,
                                   text.substr(0, equals), fmt::join(names, " or "), names.front()));
  }
  const std::set<std::int64_t> values =
      parse_values(equals == std::string::npos ? "" : text.substr(equals + 1),
                   name == "threads" ? most_threads : std::int64_t{1} << 40);
  if (values.empty())
    throw InvalidInput(fmt::format("--sweep: give the values, as in {0}=1,2,4 or {0}=1..4", name));

  options.swept = name;
  for (const std::int64_t value : values) {
    SweepPoint& point = options.sweep.emplace_back(SweepPoint{.value = static_cast<double>(value)});
    if (name == "threads") point.threads = static_cast<int>(value);
    if (name == "batch") point.arguments["batch"] = std::to_string(value);
    if (name == "size" && conv) point.arguments["extent"] = std::to_string(value);
    if (name == "size" && !conv) point.arguments["size"] = fmt::format("{0},{0},{0}", value);
  }
}

std::string sweep_tables(std::span<const Result> rows) {
  std::set<std::string> done;
  std::vector<std::string> tables;
  for (const Result& row : rows) {
    if (row.sweep && done.insert(row.sweep->subject).second) tables.push_back(sweep_table(rows, *row.sweep));
  }
  return fmt::format("{}", fmt::join(tables, "\n"));
}

}  // namespace backplane::cli
