<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="8" failures="2" disabled="1" errors="0" time="0" timestamp="2026-12-26T09:33:07.404" name="AllTests">
  <testsuite name="Stack" tests="4" failures="1" disabled="1" skipped="1" errors="0" time="0" timestamp="2026-12-26T09:33:07.404">
    <testcase name="Adds" file="gtest.cc" line="2" status="run" result="completed" time="0" timestamp="2026-12-26T09:33:07.404" classname="Stack" />
    <testcase name="Colours" file="gtest.cc" line="3" status="run" result="completed" time="0" timestamp="2026-12-26T09:33:07.404" classname="Stack">
      <failure message="gtest.cc:3&#x0A;Failed&#x0A;[31mred[0m " type=""><![CDATA[gtest.cc:3
Failed
[31mred[0m ]]></failure>
    </testcase>
    <testcase name="DISABLED_Off" file="gtest.cc" line="4" status="notrun" result="suppressed" time="0" timestamp="1970-01-01T00:00:00.000" classname="Stack" />
    <testcase name="Skips" file="gtest.cc" line="5" status="run" result="skipped" time="0" timestamp="2026-12-26T09:33:07.404" classname="Stack">
      <skipped message="gtest.cc:5&#x0A;"><![CDATA[gtest.cc:5
]]></skipped>
    </testcase>
  </testsuite>
  <testsuite name="Typed/0" tests="1" failures="0" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-26T09:33:07.404">
    <testcase name="Holds" type_param="int" file="gtest.cc" line="12" status="run" result="completed" time="0" timestamp="2026-12-26T09:33:07.404" classname="Typed/0" />
  </testsuite>
  <testsuite name="Typed/1" tests="1" failures="0" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-26T09:33:07.404">
    <testcase name="Holds" type_param="char" file="gtest.cc" line="12" status="run" result="completed" time="0" timestamp="2026-12-26T09:33:07.404" classname="Typed/1" />
  </testsuite>
  <testsuite name="Small/Sized" tests="2" failures="1" disabled="0" skipped="0" errors="0" time="0" timestamp="2026-12-26T09:33:07.404">
    <testcase name="Secret/0" value_param="1" file="gtest.cc" line="7" status="run" result="completed" time="0" timestamp="2026-12-26T09:33:07.404" classname="Small/Sized" />
    <testcase name="Secret/1" value_param="2" file="gtest.cc" line="7" status="run" result="completed" time="0" timestamp="2026-12-26T09:33:07.404" classname="Small/Sized">
      <failure message="gtest.cc:7&#x0A;Expected equality of these values:&#x0A;  1&#x0A;  GetParam()&#x0A;    Which is: 2" type=""><![CDATA[gtest.cc:7
Expected equality of these values:
  1
  GetParam()
    Which is: 2]]></failure>
    </testcase>
  </testsuite>
</testsuites>
