// The order of a presentation: conclusions, what to doubt, the evidence, what is missing, and the machine.
#include <fmt/core.h>

#include <algorithm>
#include <backplane/baseline.hpp>
#include <map>
#include <sstream>
#include <utility>

#include "report/page/sections.hpp"

namespace backplane::detail {
namespace {

using Sentences = std::vector<std::string>;

void append(Sentences& sentences, const Sentences& more, const std::string& prefix = "") {
  for (const std::string& sentence : more) sentences.push_back(prefix + sentence);
}

Sentences contest_conclusion(const Contest& contest) {
  if (const Result& row = contest.rows.front(); contest.rows.size() == 1 && ranked(row)) {
    const Measurement& m = measurement_of(row);
    return {fmt::format("{} starts in {}, and takes {} in all{} for {}.", row.backend,
                        format_duration(m.init.total()), format_duration(m.total()),
                        m.projected ? " (projected)" : "", format_count(m.iterations, "iteration"))};
  }
  // Only conclusion() itself may end a line.
  std::vector<Result> rows = contest.rows;
  for (std::size_t i = 0; i < rows.size(); ++i) {
    rows[i].backend = printable(contest.labels[i]);
    rows[i].variant.clear();
  }
  Sentences sentences;
  std::istringstream lines(conclusion(rows));
  for (std::string line; std::getline(lines, line);) sentences.push_back(line);
  return sentences;
}

// A list that ran in several types or directions has a sum for each. Workloads have the operation as
// their first word, and the type as their last.
std::map<std::string, std::vector<const Contest*>> lists_of(const std::vector<const Contest*>& contests) {
  std::map<std::string, std::vector<const Contest*>> lists;
  for (const Contest* contest : contests) {
    const std::string& name = contest->rows.front().workload;
    lists[name.substr(0, name.find(' ') + 1) + name.substr(name.rfind(' ') + 1) + ' '].push_back(contest);
  }
  const auto whole = [&](const auto& list) {
    return list.second.size() > 1 && list.second.size() * lists.size() == contests.size();
  };
  if (lists.size() > 1 && std::ranges::all_of(lists, whole)) return lists;
  return {{"", contests}};
}

// Its sentences are the run's conclusions, and its sections the evidence. `titled` says that the page's title
// names its only workload.
Section run_section(const Run& run, bool titled) {
  Section section{.title = run.name};
  const auto add_with_conclusions = [&](Section part) {
    append(section.sentences, std::exchange(part.sentences, {}));
    section.add(std::move(part));
  };
  std::vector<const Contest*> listed;
  for (const Contest& contest : run.contests) {
    if (!contest.rows.front().sweep) listed.push_back(&contest);
  }
  const bool many = listed.size() > few_workloads;
  if (many) {
    for (const auto& [kind, list] : lists_of(listed))
      add_with_conclusions(workload_list_section(run, list, kind));
  }
  for (Section& sweep : sweep_sections(run)) add_with_conclusions(std::move(sweep));

  Section details{.title = "Each workload"};
  for (const Contest& contest : run.contests) {
    Section part = contest_section(run, contest);
    if (many || contest.rows.front().sweep) {
      part.look = Section::Look::folded;
      part.sentences = contest_conclusion(contest);
      details.add(std::move(part));
    } else {
      append(section.sentences, contest_conclusion(contest),
             run.contests.size() > 1 ? contest.title + ": " : "");
      if (titled) {
        section.sections = std::move(part.sections);
      } else {
        section.add(std::move(part));
      }
    }
  }
  section.add(roofline_section(run));
  section.add(error_section(run));
  section.add(std::move(details));
  if (run.contests.empty()) section.sentences = {"There are no results."};
  return section;
}

Section baseline_section(const Run& run, const StoredReport& baseline, Sentences& conclusions,
                         const std::string& prefix) {
  const Changes changes = changes_since(baseline.report, run.stored->report);
  Section section{.title = fmt::format("{}Against the baseline {}", prefix, baseline.file),
                  .sentences = changes.notes};
  for (const auto& [text, words] : Change::headings) section.table.columns.push_back({text, words});
  for (const Change& change : changes.rows)
    section.table.rows.push_back({change.cells(), change.regressed()});
  conclusions.push_back(prefix + changes.verdict());
  return section;
}

// One line for each backend and reason, since a missing backend is missing for every layer of a list.
void add_setbacks(TextTable& table, const Run& run, const std::string& machine) {
  std::map<std::tuple<std::string, Status, std::string>, std::vector<std::string>> workloads;
  for (const Contest& contest : run.contests) {
    for (std::size_t i = 0; i < contest.rows.size(); ++i) {
      if (const Result& row = contest.rows[i]; !ranked(row))
        workloads[{contest.labels[i], row.status,
                   row.status == Status::ok ? "it states no time" : row.reason}]
            .push_back(contest.title);
    }
  }
  for (const auto& [key, titles] : workloads) {
    const auto& [label, status, reason] = key;
    const bool everywhere = titles.size() > 1 && titles.size() == run.contests.size();
    table.rows.push_back(
        {{machine, label, to_string(status), reason, everywhere ? "all" : list_in_words(titles)},
         status == Status::wrong || status == Status::failed || status == Status::timeout});
  }
}

Sentences doubts_of(const Run& run) {
  Sentences sentences = warnings(run.stored->report);
  std::vector<std::string> wrong;
  for (const Contest& contest : run.contests) {
    for (std::size_t i = 0; i < contest.rows.size(); ++i) {
      if (contest.rows[i].status == Status::wrong && std::ranges::count(wrong, contest.labels[i]) == 0)
        wrong.push_back(contest.labels[i]);
    }
  }
  if (!wrong.empty())
    sentences.push_back(
        fmt::format("Wrong answers, which are shown and not ranked, came from {}.", list_in_words(wrong)));
  return sentences;
}

std::string title_of(std::span<const Run> runs) {
  if (runs.size() != 1) return "Backplane: " + format_count(std::ssize(runs), "run");
  const std::vector<Contest>& contests = runs.front().contests;
  if (contests.size() == 1) return "Backplane: " + contests.front().title;
  const bool swept = !contests.empty() && contests.front().rows.front().sweep;
  return swept ? "Backplane: a sweep" : "Backplane: " + format_count(std::ssize(contests), "workload");
}

}  // namespace

Section outline(const Presentation& presentation) {
  const std::vector<std::string> names = short_names(presentation.reports);
  std::vector<Run> runs;
  runs.reserve(names.size());
  for (std::size_t i = 0; i < names.size(); ++i) runs.emplace_back(presentation.reports[i], names[i]);
  const bool merged = runs.size() > 1;

  Section summary{.title = "Conclusion", .look = Section::Look::summary};
  Section doubts{.title = "Warnings", .look = Section::Look::warning};
  Section setbacks{.title = "Rows that are not ranked",
                   .table = {.columns = {{"machine", true},
                                         {"backend", true},
                                         {"status", true},
                                         {"reason", true},
                                         {"workloads", true}}}};
  std::vector<Section> evidence;
  for (const Run& run : runs) {
    const std::string prefix = merged ? run.name + ": " : "";
    if (presentation.baseline)
      evidence.push_back(baseline_section(run, *presentation.baseline, summary.sentences, prefix));
    append(doubts.sentences, doubts_of(run), prefix);
    add_setbacks(setbacks.table, run, merged ? run.name : "");
  }
  if (merged) {
    evidence.push_back(merged_section(runs));
    append(summary.sentences, std::exchange(evidence.back().sentences, {}));
    Section& each = evidence.emplace_back(Section{.title = "Each machine"});
    for (const Run& run : runs) {
      Section part = run_section(run, false);
      part.look = Section::Look::folded;
      each.add(std::move(part));
    }
  } else if (!runs.empty()) {
    Section all = run_section(runs.front(), runs.front().contests.size() == 1);
    append(summary.sentences, all.sentences);
    std::ranges::move(all.sections, std::back_inserter(evidence));
  }

  Section page{.title = title_of(runs)};
  page.add(std::move(summary));
  page.add(std::move(doubts));
  for (Section& part : evidence) page.add(std::move(part));
  page.add(std::move(setbacks));
  page.add(machine_section(runs));
  return page;
}

}  // namespace backplane::detail
