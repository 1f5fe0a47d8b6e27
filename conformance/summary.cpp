#include "conformance/summary.hpp"

#include <algorithm>
#include <nlohmann/json.hpp>

namespace backplane::conformance {
namespace {

using Json = nlohmann::ordered_json;

// The results of a group follow one another.
template <class Entry, class Name>
Entry& entry_for(std::vector<Entry>& entries, Name Entry::* member, const std::string& name) {
  if (entries.empty() || entries.back().*member != name) entries.emplace_back().*member = name;
  return entries.back();
}

Tally& tally_for(NamedTallies& tallies, const std::string& name) {
  return entry_for(tallies, &NamedTallies::value_type::first, name).second;
}

// Of "a/b/c", "a" and "b/c".
std::pair<std::string, std::string> behead(const std::string& name) {
  const std::size_t slash = name.find('/');
  return {name.substr(0, slash), slash == std::string::npos ? "" : name.substr(slash + 1)};
}

void add_layouts(OperationSupport& operation, const Check& check) {
  std::set<std::optional<Type>> taken;
  for (const CaseResult& result : check.results) {
    if (result.listed->operation == operation.name && result.outcome.verdict != Verdict::declined)
      taken.insert(result.listed->type);
  }
  for (const CaseResult& result : check.results) {
    const Case& listed = *result.listed;
    if (listed.operation == operation.name && !listed.layout.empty() &&
        (taken.empty() || taken.contains(listed.type)))
      operation.layouts[listed.layout].add(result.outcome);
  }
}

Json to_json(const Tally& tally) {
  Json json{{"support", tally.word()}};
  for (std::size_t i = 0; i < verdict_names.size(); ++i)
    json[std::string(verdict_names.at(i))] = tally.counts.at(i);
  json["reasons"] = Json::array();
  for (const auto& entry : tally.reasons) json["reasons"].push_back(entry.first);
  return json;
}

Json to_json(const NamedTallies& tallies) {
  Json json = Json::object();
  for (const auto& [name, tally] : tallies) json[name] = to_json(tally);
  return json;
}

Json to_json(const Check& check) {
  constexpr std::array statuses{"ok", "unavailable", "failed"};
  const Summary summary(check);
  Json json{{"target", check.target},       {"file", check.file.string()},
            {"device", check.device},       {"status", statuses.at(static_cast<std::size_t>(check.status))},
            {"reason", check.reason},       {"seconds", check.duration.count()},
            {"operations", Json::object()}, {"contract", to_json(summary.contract)},
            {"workloads", Json::object()},  {"cases", Json::array()}};
  for (const OperationSupport& operation : summary.operations) {
    Json& entry = json["operations"][operation.name] = to_json(operation.all);
    for (const auto& [type, tally] : operation.types) entry["types"][to_string(type)] = tally.word();
    for (const auto& [layout, tally] : operation.layouts) entry["layouts"][layout] = tally.word();
    entry["stated"] = operation.stated;
  }
  for (const WorkloadSupport& workload : summary.workloads)
    json["workloads"][workload.name] = to_json(workload.features);
  for (const CaseResult& result : check.results) {
    const Outcome& outcome = result.outcome;
    Json entry{{"name", result.listed->name},
               {"verdict", verdict_names.at(static_cast<std::size_t>(outcome.verdict))}};
    if (outcome.verdict != Verdict::passed) entry["message"] = outcome.message;
    if (outcome.verdict == Verdict::failed)
      entry.update({{"activity", outcome.activity}, {"output", result.output}, {"repeat", result.repeat}});
    json["cases"].push_back(std::move(entry));
  }
  return json;
}

}  // namespace

void Tally::add(const Outcome& outcome) {
  ++counts.at(static_cast<std::size_t>(outcome.verdict));
  if (outcome.verdict == Verdict::declined || outcome.verdict == Verdict::skipped) ++reasons[outcome.message];
}

std::string Tally::word() const {
  if (count(Verdict::failed) > 0) return "FAILED";
  if (count(Verdict::passed) > 0) return count(Verdict::declined) > 0 ? "some" : "yes";
  return reasons.empty() ? "" : "no";
}

Summary::Summary(const Check& check) {
  for (const CaseResult& result : check.results) {
    const Case& listed = *result.listed;
    const Outcome& outcome = result.outcome;
    const auto [group, rest] = behead(listed.name);
    all.add(outcome);
    if (group == "workload") {
      const auto [name, feature] = behead(rest);
      tally_for(entry_for(workloads, &WorkloadSupport::name, name).features, feature).add(outcome);
    } else if (listed.operation.empty()) {
      tally_for(contract, group == "tables" ? group + "/" + behead(rest).first : group).add(outcome);
    } else {
      OperationSupport& operation = entry_for(operations, &OperationSupport::name, listed.operation);
      operation.all.add(outcome);
      const bool usual =
          listed.layout.empty() || listed.layout == "dense" || listed.layout == "channels-last";
      if (listed.type && (usual || outcome.verdict == Verdict::failed))
        operation.types[*listed.type].add(outcome);
      for (const auto& [name, value] : outcome.stated)
        operation.stated.insert(std::string(name).append("=").append(value));
    }
  }
  for (OperationSupport& operation : operations) add_layouts(operation, check);
}

std::string to_json(std::span<const Check> checks) {
  Json json{{"schema", 1}, {"checks", Json::array()}};
  for (const Check& check : checks) json["checks"].push_back(to_json(check));
  return json.dump(2, ' ', false, Json::error_handler_t::replace) + "\n";
}

}  // namespace backplane::conformance
