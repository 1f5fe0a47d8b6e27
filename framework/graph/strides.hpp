// Arithmetic on views that have no memory yet.
#pragma once

#include <backplane/layout.hpp>
#include <optional>

namespace backplane::detail {

/// The same elements in another shape, if strides can express that.
std::optional<Layout> reshaped(const Layout& layout, const Dims& shape);
Layout broadcast(const Layout& layout, const Dims& shape);

/// With one element on each axis along which it repeats.
Layout without_repeats(const Layout& layout);
bool repeats(const Layout& layout);

/// Gapless, with its axes in memory in the order of `model`'s, which has the same rank.
Layout packed_like(const Layout& model, Type type, const Dims& shape);
/// The same elements without gaps. It repeats where `layout` does.
Layout compacted(const Layout& layout);

}  // namespace backplane::detail
