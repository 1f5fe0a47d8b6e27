#pragma once

#include <backplane/heat/field.hpp>

namespace backplane::heat {

/// Reads a Field row by row. A row looks only at the boxes that cross its plane of x, and so stays cheap in a
/// problem of very many, as long as the rows of a plane are read together.
class FieldRows {
 public:
  FieldRows(const Field& field, const Cell& size);

  /// As Field::read().
  void read(const Cell& first, std::span<double> values);

 private:
  const Field& field_;
  Cell size_;
  Field plane_;
  std::int64_t x_ = -1;
};

}  // namespace backplane::heat
