<?xml version="1.0" encoding="UTF-8"?>
<testsuites tests="6" failures="3" errors="0" time="0.764456">
	<testsuite tests="6" failures="3" time="0.010000" name="example.com/course/stack" timestamp="2026-12-26T09:33:22Z">
		<properties>
			<property name="go.version" value="go1.19.8 linux/amd64"></property>
		</properties>
		<testcase classname="example.com/course/stack" name="TestColours" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestColours&#xA;    stack_test.go:4: �[31mred�[0m �&#xA;--- FAIL: TestColours (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/course/stack" name="TestSecret/two" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSecret/two&#xA;    --- FAIL: TestSecret/two (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/course/stack" name="TestSecret" time="0.000000">
			<failure message="Failed" type="">=== RUN   TestSecret&#xA;--- FAIL: TestSecret (0.00s)&#xA;</failure>
		</testcase>
		<testcase classname="example.com/course/stack" name="TestOff" time="0.000000">
			<skipped message="=== RUN   TestOff&#xA;    stack_test.go:5: &#xA;--- SKIP: TestOff (0.00s)&#xA;"></skipped>
		</testcase>
		<testcase classname="example.com/course/stack" name="TestAdds" time="0.000000"></testcase>
		<testcase classname="example.com/course/stack" name="TestSecret/one" time="0.000000"></testcase>
	</testsuite>
</testsuites>