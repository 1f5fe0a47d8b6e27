// Rows as JSON: for result files, and for the way from a worker to compare().
#pragma once

#include <backplane/report.hpp>
#include <nlohmann/json.hpp>

namespace backplane::detail {

using Json = nlohmann::ordered_json;

inline constexpr int schema = 1;

class Field;

Json write_result(const Result& result);
/// Both throw Json::exception.
Result read_result(const Json& row);
Result read_row(const Field& row);

/// Names from plugins and files need not be UTF-8, and are not worth losing a result over.
inline std::string dump(const Json& json, int indent = -1) {
  return json.dump(indent, ' ', false, Json::error_handler_t::replace);
}

}  // namespace backplane::detail
