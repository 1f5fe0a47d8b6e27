#pragma once

#include <backplane/profile.hpp>
#include <string>

namespace backplane::cli {

/// The tree of scopes, each device's kernels and their metrics, the launches, and the notes. An empty
/// line follows each part, and a part with nothing in it is left out.
std::string profile_tables(const Profile& profile);

}  // namespace backplane::cli
