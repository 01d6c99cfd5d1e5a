from ropecore.testing import conformance_tests

test_conformance = conformance_tests("ropecore-wrappers")
