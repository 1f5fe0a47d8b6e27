// A line of CSV for each frame: the field's extremes, its total heat, and the probes.
#include <fmt/core.h>

#include <backplane/error.hpp>
#include <backplane/formats/file.hpp>
#include <backplane/machine.hpp>
#include <numeric>

#include "heat/grid.hpp"
#include "heat/output/checksum.hpp"
#include "heat/output/series.hpp"
#include "heat/problem/field_rows.hpp"

namespace backplane::heat {
namespace {

// One cell on one line, which a spreadsheet does not take for a formula.
std::string csv_text(const std::string& text) {
  std::string cell = text.find_first_of("=+-@") == 0 ? "'" : "";
  for (const char letter : text) {
    if (letter == '"') cell += '"';
    cell += static_cast<unsigned char>(letter) < ' ' ? ' ' : letter;
  }
  return cell.find_first_of(",\"") == std::string::npos ? cell : '"' + cell + '"';
}

template <class T>
double total_heat(const Problem& problem, std::span<const T> field) {
  const Cell& size = problem.size;
  std::vector<double> capacity(size[2]);
  FieldRows rows(problem.heat_capacity, size);
  double sum = 0;
  for (std::int64_t row = 0; row < size[0] * size[1]; ++row) {
    rows.read({row / size[1], row % size[1], 0}, capacity);
    sum += std::inner_product(capacity.begin(), capacity.end(), field.begin() + row * size[2], 0.0);
  }
  return sum * problem.spacing[0] * problem.spacing[1] * problem.spacing[2];
}

// The heading, and the first `frames` lines of the file.
std::string history_so_far(const Model& model, std::int64_t frames) {
  const Output& output = model.problem().output;
  std::string heading = "step,time,min,max,heat";
  for (const Probe& probe : output.probes) heading += "," + csv_text(probe.name);
  heading += '\n';
  if (frames == 0) return heading;

  const std::string text = formats::read_text(output.history, host_memory_bytes());
  std::size_t end = text.starts_with(heading) ? heading.size() : 0;
  for (std::int64_t line = 0; line < frames && end > 0; ++line) end = text.find('\n', end) + 1;
  if (end == 0) {
    throw InvalidInput(
        fmt::format("{} does not hold the {} lines that were written before, with these probes",
                    output.history.string(), frames));
  }
  return text.substr(0, end);
}

std::uint32_t mark_history(const Model& model, std::int64_t frames) {
  return checksum(history_so_far(model, frames));
}

class History final : public Series {
 public:
  History(Model model, std::int64_t keep) : model_(std::move(model)), text_(history_so_far(model_, keep)) {}

  void append(const State& state) override {
    const Problem& problem = model_.problem();
    with_values(state.field, [&](auto values) {
      const auto [least, most] = std::ranges::minmax(values);
      text_ +=
          fmt::format("{},{:.15g},{},{},{}", state.step, static_cast<double>(state.step) * model_.time_step(),
                      least, most, total_heat(problem, values));
      for (const Probe& probe : problem.output.probes)
        text_ += fmt::format(",{}", values[index_of(problem.size, probe.at)]);
    });
    text_ += '\n';
  }

  void publish() override { formats::write_text(model_.problem().output.history, text_); }

 private:
  Model model_;
  std::string text_;
};

}  // namespace

const SeriesKind history{"history", &Output::history, false, mark_history, open_series<History>};

}  // namespace backplane::heat
