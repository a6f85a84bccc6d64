<?xml version="1.0" encoding="UTF-8"?>
<testsuites name="jest tests" tests="6" failures="2" errors="0" time="0.409">
  <testsuite name="undefined" errors="0" failures="2" skipped="1" timestamp="2026-12-26T09:33:24" time="0.367" tests="6">
    <testcase classname=" adds" name=" adds" time="0.001">
    </testcase>
    <testcase classname="Stack colours [31m
red" name="Stack colours [31m
red" time="0">
      <failure>Error: red </failure>
    </testcase>
    <testcase classname="Stack off" name="Stack off" time="0">
      <skipped/>
    </testcase>
    <testcase classname="Stack secret 1" name="Stack secret 1" time="0.001">
    </testcase>
    <testcase classname="Stack secret 2" name="Stack secret 2" time="0.008">
      <failure>Error: expect(received).toBe(expected) // Object.is equality

Expected: 1
Received: 2</failure>
    </testcase>
    <testcase classname="Stack holds (a/b)" name="Stack holds (a/b)" time="0.001">
    </testcase>
  </testsuite>
</testsuites>