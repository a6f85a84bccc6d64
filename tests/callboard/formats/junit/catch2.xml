<?xml version="1.0" encoding="UTF-8"?>
<testsuites>
  <testsuite name="tests" errors="0" failures="3" tests="10" hostname="tbd" time="0.001" timestamp="2026-12-26T09:33:20Z">
    <testcase classname="tests.global" name="adds" time="0.000" status="run"/>
    <testcase classname="tests.global" name="colours" time="0.000" status="run">
      <failure type="FAIL">
FAILED:
\x1B[31mred\x1B[0m \x01
at catch.cc:4
      </failure>
    </testcase>
    <testcase classname="tests.global" name="secret/one" time="0.000" status="run"/>
    <testcase classname="tests.global" name="secret/two" time="0.000" status="run">
      <failure message="1 == 2" type="REQUIRE">
FAILED:
  REQUIRE( 1 == 2 )
at catch.cc:7
      </failure>
    </testcase>
    <testcase classname="tests.global" name="pops" time="0.000" status="run"/>
    <testcase classname="tests.global" name="pops/empty" time="0.000" status="run">
      <failure message="1 == 2" type="REQUIRE">
FAILED:
  REQUIRE( 1 == 2 )
at catch.cc:11
      </failure>
    </testcase>
    <testcase classname="tests.Fixture" name="holds" time="0.000" status="run"/>
    <testcase classname="tests.global" name="typed - int" time="0.000" status="run"/>
    <testcase classname="tests.global" name="typed - char" time="0.000" status="run"/>
    <system-out/>
    <system-err/>
  </testsuite>
</testsuites>
