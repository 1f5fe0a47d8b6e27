#include <backplane/copy.hpp>

#include "operations/validation.hpp"
#include "tensor/buffer.hpp"
#include "tensor/transfer.hpp"

namespace backplane {

void detail::validate_copy(ValidOperation& operation) {
  require_copyable("copy", operation.input("source"), operation.output("result"));
}

void copy(const Tensor& source, const Tensor& result) {
  detail::require_copyable("copy", source.layout(), result.layout());
  if (source.device() != result.device()) {
    detail::transfer(source, result);
  } else if (source.overlaps(result)) {
    copy(source.to(source.device()), result);
  } else {
    const Operation operation{
        .name = "copy",
        .operands = {Operand::of("source", source), Operand::of("result", result, Role::output)}};
    operation.cached_plan(result.device()).execute({source, result});
  }
}

}  // namespace backplane
