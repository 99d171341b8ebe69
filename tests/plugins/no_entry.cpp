// A shared library, but no plugin.
extern "C" int strata_test_answer() { return 42; }
