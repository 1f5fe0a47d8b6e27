// Rows of results with figures that are easy to reckon with.
#pragma once

#include <backplane/report.hpp>
#include <string>

namespace backplane::tests {

/// A projected job of 1,000 iterations, whose interval is 1 % to either side of `each`.
inline Result timed_row(const std::string& backend, double init, double each,
                        const std::string& workload = "job") {
  const Measurement m{.init = {.device = Seconds(init)},
                      .iteration = IterationCost::of({Seconds(0.99 * each), Seconds(each), Seconds(each),
                                                      Seconds(each), Seconds(each), Seconds(1.01 * each)}),
                      .iterations = 1000,
                      .projected = true,
                      .iterating = Seconds(1000 * each)};
  return {.workload = workload, .threads = 2, .backend = backend, .measurement = m};
}

inline Result with_status(Result row, Status status, const std::string& reason = "") {
  row.status = status;
  row.reason = reason;
  if (status != Status::wrong) row.measurement.reset();
  return row;
}

inline Report report_of(std::vector<Result> rows) { return {.machine = {}, .results = std::move(rows)}; }

}  // namespace backplane::tests
