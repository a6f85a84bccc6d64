"""Runs the tests and writes JUnit XML, with the standard library alone.

With pytest in a requirements.txt, the stage would be `pytest /autograder --junitxml=results.xml`.
"""

import unittest
from xml.etree import ElementTree

from test_words import Words

suite = ElementTree.Element("testsuite")
for name in unittest.defaultTestLoader.getTestCaseNames(Words):
    result = Words(name).run()
    case = ElementTree.SubElement(suite, "testcase", classname="Words", name=name)
    for _, traceback in result.failures + result.errors:
        ElementTree.SubElement(case, "failure").text = traceback
ElementTree.ElementTree(suite).write("results.xml")
