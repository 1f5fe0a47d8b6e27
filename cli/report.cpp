#include "report.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <backplane/baseline.hpp>
#include <backplane/error.hpp>
#include <backplane/formats/file.hpp>
#include <map>

#include "result_tables.hpp"
#include "sweep.hpp"
#include "table.hpp"

namespace backplane::cli {
namespace {

// A name with a line break in it could pass for a row of its own.
Result on_one_line(Result row) {
  for (std::string* name : {&row.workload, &row.backend, &row.device, &row.reason}) *name = printable(*name);
  Properties variant;
  for (const auto& [name, value] : row.variant) variant[printable(name)] = printable(value);
  row.variant = std::move(variant);
  if (row.sweep)
    row.sweep = {printable(row.sweep->subject), printable(row.sweep->parameter), row.sweep->value};
  if (row.measurement) {
    for (std::string& warning : row.measurement->warnings) warning = printable(warning);
  }
  return row;
}

// A file need not keep the rows of a workload together.
std::vector<Result> gathered(std::span<const Result> rows) {
  std::vector<Result> all;
  std::map<std::pair<std::string, int>, std::size_t> places;
  for (const Result& row : rows) {
    const Result& copy = all.emplace_back(on_one_line(row));
    places.try_emplace({copy.workload, copy.threads}, places.size());
  }
  std::ranges::stable_sort(all, {},
                           [&](const Result& row) { return places.at({row.workload, row.threads}); });
  return all;
}

std::string tables_in_words(const StoredReport& stored) {
  const Report report{.machine = stored.report.machine, .results = gathered(stored.report.results)};
  const std::string& processor = report.machine.processor;
  std::vector<std::string> sections{
      printable(stored.file + (processor.empty() ? "" : ", from " + processor)) + '\n'};
  if (report.results.empty()) sections.emplace_back("It has no rows.\n");
  for (const auto rows : by_workload(report.results)) {
    // The legs of a switched run are no rivals.
    const bool legs = rows.front().variant.contains("steps");
    sections.push_back(result_tables(rows) + (legs ? "" : conclusion(rows)));
  }
  sections.insert(sections.end(), {sweep_tables(report.results), warning_lines(report)});
  std::erase(sections, "");
  return fmt::format("{}", fmt::join(sections, "\n"));
}

std::string changes_in_words(const StoredReport& stored, const StoredReport& baseline,
                             const Changes& changes) {
  std::vector<Table::Column> columns;
  columns.reserve(Change::headings.size());
  for (const auto& [text, words] : Change::headings)
    columns.push_back({text, words ? Table::Align::left : Table::Align::right});
  Table table(columns);
  for (const Change& change : changes.rows) table.add(change.cells());
  std::string text = printable(stored.file + " against " + baseline.file) + "\n\n" + table.text() + '\n';
  for (const std::string& note : changes.notes) text += printable(note) + '\n';
  return text + printable(changes.verdict()) + '\n';
}

}  // namespace

ExitStatus run_report(const ReportArguments& arguments) {
  if (arguments.inputs.empty()) throw InvalidInput("report needs a result file; write one with --json");
  if (!arguments.files.json.empty() && arguments.inputs.size() > 1) {
    throw InvalidInput("--json holds one run on one machine; merge several with --html, --csv or --markdown");
  }
  std::vector<std::filesystem::path> read = arguments.inputs;
  read.push_back(arguments.baseline);
  const Destination destination(arguments.files, read);

  std::string json;  // of the last file read; as a copy it keeps what this release does not know
  const auto load = [&](const std::filesystem::path& path) {
    json = formats::read_text(path, largest_report_bytes);
    return parse_report(json, path.string());
  };
  Presentation presentation;
  if (!arguments.baseline.empty()) presentation.baseline = load(arguments.baseline);
  for (const std::filesystem::path& input : arguments.inputs) presentation.reports.push_back(load(input));

  std::vector<std::string> sections;
  bool regressed = false;
  for (const StoredReport& stored : presentation.reports) {
    if (!presentation.baseline) {
      sections.push_back(tables_in_words(stored));
      continue;
    }
    const Changes changes = changes_since(presentation.baseline->report, stored.report);
    if (changes.rows.empty()) {
      throw InvalidInput(fmt::format(
          "{} has no row in common with {}: workload, variant, threads and backend must all match",
          stored.file, presentation.baseline->file));
    }
    regressed = regressed || changes.regressed();
    sections.push_back(changes_in_words(stored, *presentation.baseline, changes));
  }
  destination.deliver(fmt::format("{}", fmt::join(sections, "\n")), json, presentation);
  return regressed ? ExitStatus::failure : ExitStatus::success;
}

}  // namespace backplane::cli
