/* cmocka, after the headers that it needs. */
#pragma once

#include <setjmp.h>
#include <stdarg.h>
#include <stddef.h>
#include <stdint.h>

#include <cmocka.h>

#define TEST(name) static void name(void **state __attribute__((unused)))

/* Each returns how many of its tests failed. */
int run_deadline_tests(void);
int run_session_tests(void);
int run_storage_tests(void);
