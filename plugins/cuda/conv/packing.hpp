// Engines and kernels take aligned tensors without gaps that are all channels first or all channels last.
// Any other passes through the workspace.
#pragma once

#include "conv/problem.hpp"

namespace backplane::cuda::conv {

enum class Channels { first, last };

/// The layout in which fewer bytes are copied, and on a tie the one that the tensor cores prefer.
Channels cheaper_layout(const Problem& problem);

/// A tensor like `view`, at the end of a workspace that it makes longer.
View place_in_workspace(View view, Channels channels, std::size_t& workspace_bytes);

/// The same problem in that layout. Views that are not so already move to the workspace.
Problem packed(Problem problem, Channels channels, std::size_t& workspace_bytes);

}  // namespace backplane::cuda::conv
