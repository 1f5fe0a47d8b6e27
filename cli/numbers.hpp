// Numbers as people type them on a command line. `what` starts each message.
#pragma once

#include <backplane/heat/field.hpp>
#include <backplane/phase.hpp>
#include <cstdint>
#include <limits>
#include <string>

namespace backplane::cli {

inline constexpr int most_threads = 4096;

/// Decimal even with a leading 0. Takes "1e4".
std::int64_t parse_count(const std::string& what, const std::string& text, std::int64_t least,
                         std::int64_t most = std::numeric_limits<std::int64_t>::max());
/// Finite and not negative.
Seconds parse_seconds(const std::string& what, const std::string& text);
double parse_real(const std::string& what, const std::string& text);
/// A share, from "2" or "2%".
double parse_percent(const std::string& what, const std::string& text);
/// With an optional K, M or G, each a power of 1,024, as in "64M" or "64 MiB".
std::int64_t parse_bytes(const std::string& what, const std::string& text);
/// "STEPS:BACKEND", of --switch.
std::pair<std::int64_t, std::string> parse_switch(const std::string& text);
/// "X,Y,Z" or "XxYxZ".
heat::Cell parse_size(const std::string& what, const std::string& text);

}  // namespace backplane::cli
