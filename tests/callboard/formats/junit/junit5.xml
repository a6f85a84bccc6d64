<?xml version="1.0" encoding="UTF-8"?>
<testsuite name="JUnit Jupiter" tests="6" skipped="1" failures="2" errors="0" time="0.145" hostname="vm" timestamp="2026-12-26T09:33:22">
<testcase name="adds()" classname="edu.StackTest" time="0.004">
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]/[class:edu.StackTest]/[method:adds()]
display-name: adds()
]]></system-out>
</testcase>
<testcase name="colours()" classname="edu.StackTest" time="0.001">
<failure message="&amp;#27;[31mred&amp;#27;[0m &amp;#1;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: &#27;[31mred&#27;[0m &#1;
]]></failure>
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]/[class:edu.StackTest]/[method:colours()]
display-name: colours()
]]></system-out>
</testcase>
<testcase name="secret(int)[2]" classname="edu.StackTest" time="0.003">
<failure message="expected: &lt;1&gt; but was: &lt;2&gt;" type="org.opentest4j.AssertionFailedError"><![CDATA[org.opentest4j.AssertionFailedError: expected: <1> but was: <2>
]]></failure>
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]/[class:edu.StackTest]/[test-template:secret(int)]/[test-template-invocation:#2]
display-name: [2] 2
]]></system-out>
</testcase>
<testcase name="off()" classname="edu.StackTest" time="0">
<skipped><![CDATA[void edu.StackTest.off() is @Disabled]]></skipped>
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]/[class:edu.StackTest]/[method:off()]
display-name: off()
]]></system-out>
</testcase>
<testcase name="secret(int)[1]" classname="edu.StackTest" time="0.058">
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]/[class:edu.StackTest]/[test-template:secret(int)]/[test-template-invocation:#1]
display-name: [1] 1
]]></system-out>
</testcase>
<testcase name="holds()" classname="edu.StackTest$WhenFull" time="0.004">
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]/[class:edu.StackTest]/[nested-class:WhenFull]/[method:holds()]
display-name: holds()
]]></system-out>
</testcase>
<system-out><![CDATA[
unique-id: [engine:junit-jupiter]
display-name: JUnit Jupiter
]]></system-out>
</testsuite>
