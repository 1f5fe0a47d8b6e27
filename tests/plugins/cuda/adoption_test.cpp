#include <gmock/gmock.h>

#include <backplane/adoption.hpp>

#include "emulator/stream.hpp"
#include "fixture.hpp"

namespace backplane::cuda_test {
namespace {

using testing::ElementsAre;

using Sharing = EitherCard;
BACKPLANE_ON_EITHER_CARD(Sharing);

// A second device on the card has its own pool and stream, as another library would.
TEST_P(Sharing, ComputesInPlaceOnWhatAnotherStreamWrote) {
  const Device lender = open();
  const Device device = open();
  const auto lent = std::make_shared<Tensor>(Tensor::allocate(lender, Type::f32, {5}));
  copy(Tensor::from_host(lender, std::vector{1.0F, 2.0F, 3.0F, 4.0F, 5.0F}, {5}), *lent);

  follow_stream(device, lender.native_stream());
  const Tensor tail = lent->slice(0, 1, 5);
  const Tensor adopted = adopt(device, {.data = tail.address(),
                                        .layout = tail.layout(),
                                        .space = {MemorySpace::Kind::cuda, 0},
                                        .owner = lent});
  EXPECT_EQ(adopted.alignment(), 4);
  copy(adopted.flip(0), adopted);
  precede_stream(device, lender.native_stream());
  EXPECT_THAT(lent->to_vector<float>(), ElementsAre(1, 5, 4, 3, 2));
}

using ForeignStream = Emulated;

TEST_F(ForeignStream, WaitsOrIsWaitedForAsAsked) {
  const Device device = open_device("emulated:1");
  const Device other = open_device("emulated:1");
  EXPECT_EQ(memory_space(device), (MemorySpace{MemorySpace::Kind::cuda, 1}));
  auto* const ours = static_cast<cudaStream_t>(device.native_stream());
  auto* const theirs = static_cast<cudaStream_t>(other.native_stream());
  follow_stream(device, theirs);
  EXPECT_THAT(ours->awaited, ElementsAre(theirs));
  EXPECT_THAT(theirs->awaited, ElementsAre());
  precede_stream(device, theirs);
  EXPECT_THAT(ours->awaited, ElementsAre(theirs));
  EXPECT_THAT(theirs->awaited, ElementsAre(ours));
}

}  // namespace
}  // namespace backplane::cuda_test
