#include "conv/transfer.hpp"

#include <cstdlib>
#include <utility>

namespace backplane::openmp::conv {
namespace {

// The axes of more than one element, by rising stride in `to`.
class Extents {
 public:
  void insert(const Extent& extent) {
    if (extent.count == 1) return;
    std::size_t place = count_++;
    for (; place > 0 && all_[place - 1].to > extent.to; --place) all_[place] = all_[place - 1];
    all_[place] = extent;
  }

  // Joins axes that continue each other on both sides, and makes the first two the best matrix.
  void simplify() {
    std::size_t kept = 0;
    for (std::size_t a = 0; a < count_; ++a) {
      Extent& last = all_[kept > 0 ? kept - 1 : 0];
      if (kept > 0 && all_[a].from == last.count * last.from && all_[a].to == last.count * last.to) {
        last.count *= all_[a].count;
      } else {
        all_[kept++] = all_[a];
      }
    }
    for (count_ = kept; count_ < 2;) all_[count_++] = {1, 0, 0};
    for (std::size_t a = 2; a < count_; ++a) {
      if (all_[a].from != 0 && std::abs(all_[a].from) < std::abs(all_[1].from)) std::swap(all_[a], all_[1]);
    }
  }

  void copy(CopyMatrix copy_matrix, const std::byte* from, std::byte* to) const {
    std::array<Index, most> at{};
    Index source = 0;
    Index target = 0;
    for (std::size_t a = 0; a < count_;) {
      copy_matrix(from + source, to + target, all_[1], all_[0]);
      for (a = 2; a < count_; ++a) {
        const Index move = ++at[a] < all_[a].count ? 1 : 1 - std::exchange(at[a], 0);
        source += move * all_[a].from;
        target += move * all_[a].to;
        if (move == 1) break;
      }
    }
  }

 private:
  static constexpr std::size_t most = rank + 4;

  std::array<Extent, most> all_{};
  std::size_t count_ = 0;
};

}  // namespace

void transfer(CopyMatrix copy, const std::byte* from, std::byte* to, const BoxExtents& box,
              std::initializer_list<Extent> more) {
  if (volume(box.counts) == 0) return;
  Extents extents;
  for (const Extent& extent : more) {
    if (extent.count == 0) return;
    extents.insert(extent);
  }
  for (std::size_t a = rank; a-- > 0;) extents.insert({box.counts[a], box.from[a], box.to[a]});
  extents.simplify();
  extents.copy(copy, from, to);
}

}  // namespace backplane::openmp::conv
