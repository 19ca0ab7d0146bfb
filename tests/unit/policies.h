#pragma once

#include "policy/policy.h"

/* Loads the text that the format makes, as `check` would. */
struct policy *policy_from(const char *format, ...) __attribute__((format(printf, 1, 2)));
