/* Events as OpenTelemetry log records, in the JSON encoding of OTLP. */
#pragma once

#include "export/json.h"

/* An ExportLogsServiceRequest for a list of events, with one resource for each service. To free. */
char *otlp_logs_request(const json_t *events);
