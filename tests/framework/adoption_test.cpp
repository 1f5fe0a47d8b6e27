#include <backplane/plugin/adoption.h>
#include <gmock/gmock.h>

#include <array>
#include <backplane/adoption.hpp>
#include <numeric>

#include "support/backends.hpp"

namespace backplane {
namespace {

using testing::ElementsAre;
using testing::HasSubstr;
using testing::ThrowsMessage;

TEST(Contract, KeepsTheLayoutOfTheAdoptionTable) {
  using Table = bp_adoption_table;
  EXPECT_THAT(
      (std::array{offsetof(Table, struct_size), offsetof(Table, locate), offsetof(Table, adopt),
                  offsetof(Table, disown), offsetof(Table, follow_stream), offsetof(Table, precede_stream)}),
      ElementsAre(0, 8, 16, 24, 32, 40));
  EXPECT_THAT((std::array{BP_MEMORY_HOST, BP_MEMORY_CUDA, BP_MEMORY_ROCM}), ElementsAre(1, 2, 10));
  EXPECT_STREQ(BP_ADOPTION_TABLE, "adopting memory");
}

class Adoption : public testing::Test {
 protected:
  Adoption() { std::iota(values.begin(), values.end(), 0.0F); }

  ForeignArray part(std::size_t first, std::int64_t count, std::int64_t stride = 1) {
    return {.data = &values.at(first), .layout = {Type::f32, {count}, {stride}}};
  }

  alignas(64) std::array<float, 32> values{};
  Device device = open_device("reference");
};

TEST_F(Adoption, ReadsAndWritesTheOwnersElementsAndNoOthers) {
  const Tensor tensor = adopt(device, part(3, 2, 2));
  EXPECT_EQ(tensor.address(), &values[3]);
  EXPECT_EQ(device.allocated_bytes(), 0);
  copy(adopt(device, part(21, 2, -4)), tensor);
  EXPECT_THAT(std::vector(&values[2], &values[7]), ElementsAre(2, 21, 4, 17, 6));
}

TEST_F(Adoption, TellsPlansTheTrueAlignment) {
  EXPECT_EQ(adopt(device, part(16, 4)).alignment(), 64);
  EXPECT_EQ(adopt(device, part(20, 4)).alignment(), 16);
  EXPECT_EQ(adopt(device, part(19, 4, -1)).alignment(), 4);
}

TEST_F(Adoption, GivesNoViewOfWhatLiesAroundTheArray) {
  const Tensor tensor = adopt(device, part(3, 4));
  EXPECT_THROW(static_cast<void>(tensor.view(tensor.layout(), -4)), InvalidInput);
  EXPECT_THROW(static_cast<void>(tensor.view(tensor.layout(), 4)), InvalidInput);
}

TEST_F(Adoption, KeepsTheOwnerUntilTheLastViewGoes) {
  ForeignArray array = part(0, 4);
  array.owner = std::make_shared<int>();
  const std::weak_ptr<const void> owner = array.owner;
  Tensor view = adopt(device, std::move(array)).flip(0);
  EXPECT_FALSE(owner.expired());
  view = {};
  EXPECT_TRUE(owner.expired());
}

TEST_F(Adoption, SeesOverlapBetweenAdoptionsAndWithTheAllocationTheyCameFrom) {
  EXPECT_TRUE(adopt(device, part(0, 5)).overlaps(adopt(device, part(4, 4))));
  EXPECT_FALSE(adopt(device, part(0, 4)).overlaps(adopt(device, part(4, 4))));
  const Tensor own = Tensor::allocate(device, Type::f32, {4});
  EXPECT_TRUE(own.overlaps(adopt(device, {.data = own.address(), .layout = own.layout()})));
  EXPECT_FALSE(
      Tensor::allocate(tests::open_mock("queued"), own.layout()).overlaps(adopt(device, part(0, 4))));
}

TEST_F(Adoption, ReversesAnArrayInPlaceOnOneDeviceOrTwo) {
  copy(adopt(device, part(3, 4, -1)), adopt(device, part(0, 4)));
  copy(adopt(open_device("reference"), part(7, 4, -1)), adopt(device, part(4, 4)));
  EXPECT_THAT(std::vector(values.data(), &values[8]), ElementsAre(3, 2, 1, 0, 7, 6, 5, 4));
}

TEST_F(Adoption, RefusesToWriteWhatIsReadOnly) {
  ForeignArray array = part(1, 2);
  array.read_only = true;
  const Tensor tensor = adopt(device, array);
  EXPECT_TRUE(is_read_only(tensor.flip(0)));
  EXPECT_FALSE(is_read_only(tensor.to(device)));
  EXPECT_THAT([&] { tensor.fill(9); }, ThrowsMessage<InvalidInput>(HasSubstr("read-only")));
  EXPECT_THROW(copy(tensor.to(tests::open_mock("queued")), tensor), InvalidInput);
  EXPECT_THROW(copy(tensor.to(device), tensor), InvalidInput);
  EXPECT_THAT(tensor.to_vector<float>(), ElementsAre(1, 2));
}

TEST_F(Adoption, SaysWhyAnArrayMustBeCopied) {
  const auto expect_refusal = [](const Device& by, const ForeignArray& array, const char* reason) {
    EXPECT_FALSE(can_adopt(by, array));
    EXPECT_THAT([&] { adopt(by, array); }, ThrowsMessage<Unsupported>(HasSubstr(reason)));
  };
  ForeignArray array = part(0, 2);
  EXPECT_TRUE(can_adopt(device, array));
  expect_refusal(tests::open_mock("queued"), array, "only on memory of its own");
  array.data = static_cast<char*>(array.data) + 1;
  expect_refusal(device, array, "not a multiple");
  array.space = {MemorySpace::Kind::cuda, 0};
  expect_refusal(device, array, "another device");
}

TEST_F(Adoption, TakesANullAddressOnlyWithoutElements) {
  EXPECT_EQ(adopt(device, {.layout = Layout::dense(Type::f64, {0, 3})}).shape(), (Dims{0, 3}));
  EXPECT_THROW(adopt(device, {.layout = Layout::dense(Type::f64, {3})}), InvalidInput);
}

}  // namespace
}  // namespace backplane
