<?xml version="1.0" encoding="utf-8"?><testsuites name="pytest tests"><testsuite name="pytest" errors="0" failures="2" skipped="0" tests="3" time="0.042" timestamp="2027-01-04T16:11:13.037468+00:00" hostname="laptop"><testcase classname="tests.test_it" name="test_fine" time="0.000" /><testcase classname="tests.test_it" name="test_types" time="0.002"><failure message="assert False">def test_types():
        found = bool(importlib.util.find_spec("onnx.mapping"))
&gt;       assert found
E       assert False

tests/test_it.py:7: AssertionError</failure></testcase><testcase classname="tests.test_it" name="test_red_already" time="0.001"><failure message="assert (1 + 1) == 3">def test_red_already():
&gt;       assert 1 + 1 == 3
E       assert (1 + 1) == 3

tests/test_it.py:10: AssertionError</failure></testcase></testsuite></testsuites>