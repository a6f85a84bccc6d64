#define CATCH_CONFIG_MAIN
#include <catch2/catch.hpp>
TEST_CASE("adds") { REQUIRE(1 + 1 == 2); }
TEST_CASE("colours") { FAIL("\x1b[31mred\x1b[0m \x01"); }
TEST_CASE("secret") {
  SECTION("one") { REQUIRE(1 == 1); }
  SECTION("two") { REQUIRE(1 == 2); }
}
TEST_CASE("pops") {
  REQUIRE(1 == 1);
  SECTION("empty") { REQUIRE(1 == 2); }
}
struct Fixture {};
TEST_CASE_METHOD(Fixture, "holds") { REQUIRE(1 == 1); }
TEMPLATE_TEST_CASE("typed", "", int, char) { REQUIRE(1 == 1); }
