script_tests =
