#include "report/json.hpp"

#include <algorithm>
#include <limits>

#include "report/profile_json.hpp"

namespace backplane {
namespace detail {
namespace {

constexpr int schema = 1;

Json write_init(const Initialization& init) {
  Json json;
  for (const InitializationPhase& phase : initialization_phases)
    json[phase.name] = (init.*phase.time).count();
  json["total"] = init.total().count();
  return json;
}

template <class T>
Json or_null(const std::optional<T>& value) {
  return value ? Json(*value) : Json();
}

Json write_sampling(const Sampling& sampling) {
  return {{"ending", to_string(sampling.ending)},
          {"timer", sampling.timer == Sampling::Timer::device ? "device" : "host"},
          {"warm_up", sampling.warm_up},
          {"batch", sampling.batch}};
}

Json write_iteration(const Measurement& measurement) {
  const IterationCost& cost = measurement.iteration;
  const auto sampled = [&](Seconds value) { return cost.samples.empty() ? Json() : Json(value.count()); };
  Json samples = Json::array();
  for (const Seconds sample : cost.samples) samples.push_back(sample.count());
  return {{"median", sampled(cost.median)},
          {"low", cost.interval ? Json(cost.interval->low.count()) : Json()},
          {"high", cost.interval ? Json(cost.interval->high.count()) : Json()},
          {"min", sampled(cost.min)},
          {"max", sampled(cost.max)},
          {"total", measurement.iterating.count()},
          {"samples", std::move(samples)}};
}

Json write_measurement(const Measurement& m) {
  // JSON has no infinity, and null would say that a wrong answer was never checked.
  constexpr double largest = std::numeric_limits<double>::max();
  Json init = write_init(m.init);
  if (m.iteration.samples.empty()) init["first_run"] = nullptr;  // there was no steady run to tell it from
  init["low"] = m.init_interval ? Json(m.init_interval->low.count()) : Json();
  init["high"] = m.init_interval ? Json(m.init_interval->high.count()) : Json();
  return {
      {"error", m.error ? Json(*m.error < largest ? *m.error : largest) : Json()},
      {"tolerance", m.tolerance},
      {"init_seconds", std::move(init)},
      {"iteration_seconds", write_iteration(m)},
      {"iterations", m.iterations},
      {"output_seconds", m.output.count()},
      {"other_seconds", m.other.count()},
      {"total_seconds", m.total().count()},
      {"projected", m.projected},
      {"work", {{"operations", m.work.operations}, {"bytes", m.work.bytes}}},
      {"properties", m.properties},
      {"sampling", m.sampling ? write_sampling(*m.sampling) : Json()},
      {"peak_memory_bytes",
       m.memory ? Json{{"process", m.memory->process_bytes}, {"tensors", m.memory->tensor_bytes}} : Json()},
      {"warnings", m.warnings}};
}

Seconds read_seconds(const Json& json) { return Seconds(json.is_null() ? 0 : json.get<double>()); }

Initialization read_init(const Json& json) {
  Initialization init;
  for (const InitializationPhase& phase : initialization_phases)
    init.*phase.time = read_seconds(json.at(phase.name));
  return init;
}

IterationCost read_iteration(const Json& json) {
  std::vector<Seconds> samples;
  for (const Json& sample : json.at("samples")) samples.push_back(read_seconds(sample));
  IterationCost cost = IterationCost::of(std::move(samples));
  if (!json.at("low").is_null())
    cost.interval = {read_seconds(json.at("low")), read_seconds(json.at("high"))};
  return cost;
}

bool has(const Json& json, const char* key) { return json.contains(key) && !json.at(key).is_null(); }

Sampling read_sampling(const Json& json) {
  Sampling sampling{.timer = json.at("timer") == "device" ? Sampling::Timer::device : Sampling::Timer::host,
                    .warm_up = json.at("warm_up"),
                    .batch = json.at("batch")};
  for (const auto ending : {Sampling::Ending::precise, Sampling::Ending::budget}) {
    if (json.at("ending") == to_string(ending)) sampling.ending = ending;
  }
  return sampling;
}

Measurement read_measurement(const Json& json) {
  const Json& error = json.at("error");
  Measurement m{.init = read_init(json.at("init_seconds")),
                .iteration = read_iteration(json.at("iteration_seconds")),
                .iterations = json.at("iterations"),
                .projected = json.at("projected"),
                .iterating = read_seconds(json.at("iteration_seconds").at("total")),
                .output = read_seconds(json.at("output_seconds")),
                .other = read_seconds(json.at("other_seconds")),
                .error = error.is_null() ? std::nullopt : std::optional(error.get<double>()),
                .tolerance = json.at("tolerance"),
                .work = {json.at("work").at("operations"), json.at("work").at("bytes")},
                .properties = json.at("properties")};
  if (const Json& init = json.at("init_seconds"); has(init, "low"))
    m.init_interval = {read_seconds(init.at("low")), read_seconds(init.at("high"))};
  if (has(json, "sampling")) m.sampling = read_sampling(json.at("sampling"));
  if (has(json, "peak_memory_bytes"))
    m.memory = {json.at("peak_memory_bytes").at("process"), json.at("peak_memory_bytes").at("tensors")};
  if (has(json, "warnings")) m.warnings = json.at("warnings");
  return m;
}

Status read_status(const Json& json) {
  for (const Status status :
       {Status::ok, Status::unavailable, Status::unsupported, Status::wrong, Status::timeout}) {
    if (json == to_string(status)) return status;
  }
  return Status::failed;
}

Json write_machine(const Report& report) {
  const Machine& machine = report.machine;
  Json backends = Json::object();
  int threads = 0;
  for (const Result& row : report.results) {
    threads = std::max(threads, row.threads);
    if (row.device.empty()) continue;
    Json& backend = backends[row.backend];
    backend["device"] = row.device;
    backend.update(Json(row.device_properties));
  }
  return {{"processor", machine.processor},
          {"logical_cores", machine.logical_cores},
          {"threads", threads},
          {"memory_bytes", machine.memory_bytes},
          {"system", machine.system},
          {"backplane", machine.version},
          {"compiler", machine.compiler},
          {"build_type", machine.build_type},
          {"backends", std::move(backends)}};
}

}  // namespace

Json write_result(const Result& result) {
  Json variant = result.variant;
  variant["threads"] = result.threads;
  Json measured = write_measurement(result.measurement.value_or(Measurement{}));
  const Json implementation = measured["properties"].value("implementation", Json());
  if (!result.measurement) {
    for (Json& value : measured) value = nullptr;
  }
  Json row{
      {"workload", result.workload},      {"variant", std::move(variant)},
      {"backend", result.backend},        {"device", result.device.empty() ? Json() : Json(result.device)},
      {"implementation", implementation}, {"status", to_string(result.status)},
      {"reason", result.reason}};
  row.update(measured);
  row["first_ever_init_seconds"] = result.first_ever_init ? write_init(*result.first_ever_init) : Json();
  row["device_properties"] = result.device_properties;
  row["repeats"] = result.repeats;
  row["peak"] = result.peak ? Json{{"bytes_per_second", or_null(result.peak->bytes_per_second)},
                                   {"operations_per_second", or_null(result.peak->operations_per_second)}}
                            : Json();
  row["sweep"] = result.sweep ? Json{{"subject", result.sweep->subject},
                                     {"parameter", result.sweep->parameter},
                                     {"value", result.sweep->value}}
                              : Json();
  row["profile"] = result.profile ? write_profile(*result.profile) : Json();
  Json& rounds = row["rounds"] = Json::array();
  for (const Measurement& round : result.rounds) rounds.push_back(write_measurement(round));
  return row;
}

Result read_result(const Json& row) {
  Json variant = row.at("variant");
  const int threads = variant.at("threads");
  variant.erase("threads");
  Result result{.workload = row.at("workload"),
                .variant = variant,
                .threads = threads,
                .backend = row.at("backend"),
                .device = row.at("device").is_null() ? "" : row.at("device"),
                .device_properties = row.at("device_properties"),
                .status = read_status(row.at("status")),
                .reason = row.at("reason")};
  if (!row.at("init_seconds").is_null()) result.measurement = read_measurement(row);
  for (const Json& round : row.at("rounds")) result.rounds.push_back(read_measurement(round));
  if (const Json& first = row.at("first_ever_init_seconds"); !first.is_null())
    result.first_ever_init = read_init(first);
  if (has(row, "repeats")) result.repeats = row.at("repeats");
  if (has(row, "peak")) {
    const auto rate = [&](const char* key) {
      return has(row.at("peak"), key) ? std::optional(row.at("peak").at(key).get<double>()) : std::nullopt;
    };
    result.peak = {rate("bytes_per_second"), rate("operations_per_second")};
  }
  if (has(row, "sweep")) {
    const Json& sweep = row.at("sweep");
    result.sweep = {sweep.at("subject"), sweep.at("parameter"), sweep.at("value")};
  }
  if (has(row, "profile")) result.profile = read_profile(row.at("profile"));
  return result;
}

}  // namespace detail

std::string to_json(const Report& report) {
  detail::Json rows = detail::Json::array();
  for (const Result& result : report.results) rows.push_back(detail::write_result(result));
  const detail::Json json{
      {"schema", detail::schema}, {"machine", detail::write_machine(report)}, {"results", std::move(rows)}};
  return detail::dump(json, 2) + "\n";
}

std::string to_json(std::span<const BackendInfo> backends) {
  detail::Json list = detail::Json::array();
  for (const BackendInfo& backend : backends) {
    detail::Json devices = detail::Json::array();
    for (const DeviceInfo& device : backend.devices) {
      devices.push_back({{"id", device.id()},
                         {"name", device.name},
                         {"kind", to_string(device.kind)},
                         {"memory_bytes", device.memory_bytes},
                         {"properties", device.properties}});
    }
    list.push_back({{"backend", backend.name},
                    {"file", backend.file.string()},
                    {"status", to_string(backend.devices.empty() ? Status::unavailable : Status::ok)},
                    {"reason", backend.reason},
                    {"devices", std::move(devices)}});
  }
  detail::Json machine = detail::write_machine({});
  machine["threads"] = default_threads();
  machine.erase("backends");
  return detail::dump({{"schema", detail::schema}, {"machine", machine}, {"backends", list}}, 2) + "\n";
}

}  // namespace backplane
