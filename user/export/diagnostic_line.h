/* A policy's errors and warnings as JSON, and as lines for people that are made from it. */
#pragma once

#include "export/json.h"
#include "policy/diagnostics.h"

json_t *diagnostics_to_json(const struct diagnostics *diagnostics);

/* FILE:LINE:COLUMN: SEVERITY: MESSAGE, as compilers write it. The caller frees it. */
char *diagnostic_describe(const json_t *diagnostic);

/* Each on a line of stderr. */
void diagnostics_print(const json_t *diagnostics);

/* FILE:LINE, or NULL for a rule made of flags. */
json_t *position_to_json(struct position position);
