#include <gtest/gtest.h>
TEST(Stack, Adds) { EXPECT_EQ(2, 1 + 1); }
TEST(Stack, Colours) { FAIL() << "\x1b[31mred\x1b[0m \x01"; }
TEST(Stack, DISABLED_Off) {}
TEST(Stack, Skips) { GTEST_SKIP(); }
class Sized : public testing::TestWithParam<int> {};
TEST_P(Sized, Secret) { EXPECT_EQ(1, GetParam()); }
INSTANTIATE_TEST_SUITE_P(Small, Sized, testing::Values(1, 2));
template <class T> class Typed : public testing::Test {};
using Numbers = testing::Types<int, char>;
TYPED_TEST_SUITE(Typed, Numbers);
TYPED_TEST(Typed, Holds) {}
