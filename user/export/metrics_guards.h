/* The metrics of breakers, limits and adaptive deadlines. */
#pragma once

#include "engine/engine.h"
#include "export/metrics_page.h"

void guards_write_metrics(const struct engine *engine, struct page *page);
