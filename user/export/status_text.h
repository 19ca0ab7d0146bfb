/* `curfew status` for people, from its JSON. */
#pragma once

#include "export/json.h"

void status_print(const json_t *status);
